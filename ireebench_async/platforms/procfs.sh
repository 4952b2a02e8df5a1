# shellcheck shell=sh
# The probe's sections for a Linux kernel.
# Takes $sysfs_files, patterns with spaces between them, $cpu_root and $kfd_nodes.
# shellcheck disable=SC2154

cores() {
  grep -E '^(processor|vendor_id|model name|flags|Features|CPU [ipv]|isa|uarch)' /proc/cpuinfo
}

if [ -d /proc/self ]; then
  section files
  # shellcheck disable=SC2086  # the patterns are to be expanded
  grep -sH . $sysfs_files
  if [ -d "$kfd_nodes" ]; then
    # These files have many lines. Each that matters is listed as if it were a file of its own.
    grep -sHE '^(gfx_target_version|location_id|domain) ' "$kfd_nodes"/*/properties |
      sed 's|properties:\([a-z_]*\) |\1:|'
  fi

  section pages
  getconf PAGE_SIZE

  section status
  grep -shE '^(MemTotal|Cpus_allowed_list|Uid|PRETTY_NAME)' \
    /proc/meminfo /proc/self/status /etc/os-release

  section cpuinfo
  if [ -e "$cpu_root/cpu32" ]; then
    # A large machine repeats the same long line for each core.
    cores | awk '!/^flags/ || !seen[$0]++'
  else
    cores
  fi

  if [ -r /proc/device-tree/model ]; then
    section board
    cat /proc/device-tree/model
    section compatible
    cat /proc/device-tree/compatible
  fi
fi
