# shellcheck shell=sh disable=SC2154  # the variables are set by profilers.py
# Records the command "$@" with perf, and leaves the files $data and $samples in $folder.
# Exits with $not_installed if there is no perf.

command -v perf >/dev/null || exit "$not_installed"

# Virtual machines often have no hardware counters.
event=cycles:u
if ! perf stat -e "$event" true 2>&1 | grep -qE '^ *[1-9][0-9,]* +[a-z_/]*cycles'; then
  event=cpu-clock:u
fi

perf record -q -N -F 4000 -e "$event" -o "$folder/$data" -- "$@" || exit
perf script -i "$folder/$data" --no-demangle -F ip,sym,symoff >"$folder/$samples"
