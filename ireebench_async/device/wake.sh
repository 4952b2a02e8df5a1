# shellcheck shell=sh
# Wakes cores that the kernel has paused, and that `taskset` therefore refuses.
# Takes $wake_seconds, and the functions section and read_clock, which sets $now.
# shellcheck disable=SC2154

# Its arguments are masks of one CPU each. It leaves the first that is refused in $asleep.
are_awake() {
  for asleep; do
    taskset "$asleep" true 2>/dev/null || return
  done
}

wake_cores() {
  are_awake "$@" && return

  # Only work that is free to run anywhere wakes a core, and this loop is one such task itself.
  spinners=
  for _; do
    while :; do :; done &
    spinners="$spinners $!"
  done
  read_clock
  deadline=$((now + wake_seconds))
  until are_awake "$@" || [ "$now" -gt "$deadline" ]; do
    read_clock
  done
  # shellcheck disable=SC2086  # a word for each
  kill -KILL $spinners
  # shellcheck disable=SC2086
  wait $spinners 2>/dev/null

  [ "$now" -le "$deadline" ] && return
  section asleep
  echo "$asleep"
  grep Cpus_allowed_list /proc/self/status
  return 1
}
