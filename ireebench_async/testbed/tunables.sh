# shellcheck shell=sh disable=SC2154  # the variable is set above this text
# A Pixel's kernel: a governor that is left loses its tunables, and comes back with defaults.
# Takes: cpu_root, and the function pause.
while pause 0.01; do
  for policy in "$cpu_root"/cpufreq/policy*; do
    read -r governor <"$policy/scaling_governor"
    [ "$governor" = performance ] || continue
    for tunable in "$policy"/sched_pixel/*; do
      read -r value <"$tunable"
      [ "$value" != 0 ] || continue
      rm "$tunable"
      echo 0 >"$tunable"
    done
  done
done
