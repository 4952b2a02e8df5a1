# shellcheck shell=sh disable=SC2154  # the variables are set above this text
# Fills in a phone's root folder, and runs adbd inside it.
# Takes: root, adbd_root (where adbd is unpacked), glibc (yes or no), chroot (the program),
# user_flag (chroot's --userspec), daemon (a program that it may have), boot_id.
cd "$root" || exit

# From here on the arguments are adbd's environment.
set -- PATH=/system/bin TMPDIR=/data/local/tmp
if [ "$glibc" = yes ]; then
  mount --rbind /usr usr
  mount -o remount,bind,ro usr
else
  set -- "$@" LD_LIBRARY_PATH=/bionc
fi

mount --bind -o ro /usr/lib/x86_64-linux-gnu bionc
mount --bind -o ro "$adbd_root" lab
mount --rbind /dev dev
mount -t proc proc proc
mount -t tmpfs none dev/shm
mount --bind "$boot_id" proc/sys/kernel/random/boot_id
# The kernel is the controller's, whose page cache is not a test phone's to drop.
mount --bind /dev/null proc/sys/vm/drop_caches
if [ -f etc/proc-cpuinfo ]; then
  mount --bind etc/proc-cpuinfo proc/cpuinfo
fi

if [ -x ".$daemon" ]; then
  env -i "$@" "$chroot" . "$daemon" &
fi

libraries=/lab/usr/lib/x86_64-linux-gnu
# No exec: a first process that stays root dies with its parent, and reaps orphans.
env -i "$@" "$chroot" "$user_flag" . /bionc/ld-linux-x86-64.so.2 \
  --library-path "$libraries/android:$libraries:/bionc" --preload /lab/props.so \
  /lab/usr/lib/android-sdk/platform-tools/adbd || exit
