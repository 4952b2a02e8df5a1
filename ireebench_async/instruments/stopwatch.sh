# shellcheck shell=sh
# Defines stopwatch_run, which runs its arguments and notes on stderr when lines of theirs appear.
# Takes the functions read_clock, and stopwatch_ready and stopwatch_done, which test a line.
# shellcheck disable=SC2154

stopwatch_note() {
  read_clock
  echo "stopwatch $1 $clock" >&2
}

# A shell reads a byte at a time, so `cat` takes over after the last line that matters.
stopwatch_follow() {
  stopwatch_is_ready=
  while IFS= read -r stopwatch_line; do
    if [ -z "$stopwatch_is_ready" ] && stopwatch_ready "$stopwatch_line"; then
      stopwatch_note ready
      stopwatch_is_ready=yes
    fi
    if stopwatch_done "$stopwatch_line"; then
      stopwatch_note 'done'
      printf '%s\n' "$stopwatch_line"
      exec cat
    fi
    printf '%s\n' "$stopwatch_line"
  done
  printf %s "$stopwatch_line"
}

# A pipeline has its last command's status, so the tool's goes round it, on descriptor 5.
stopwatch_run() {
  {
    stopwatch_status=$({ { "$@" 5>&- 6>&-; echo $? >&5; } | stopwatch_follow >&6; } 5>&1)
  } 6>&1
  return "${stopwatch_status:-1}"
}
