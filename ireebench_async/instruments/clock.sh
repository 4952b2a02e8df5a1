# shellcheck shell=sh
# Defines read_clock, which sets $clock to the device's time in seconds, with a fraction.
# mksh and bash have it in a variable, and so start no process. Takes no variables.

read_clock() {
  # shellcheck disable=SC3028  # where the shell lacks it, it is empty
  clock=${EPOCHREALTIME-}
  [ -n "$clock" ] || clock=$(date +%s.%N)
  case $clock in
    *[!0-9.]* | *.) clock=$(perl -MTime::HiRes=time -e 'printf "%.6f", time' 2>/dev/null) ;;
  esac
}
