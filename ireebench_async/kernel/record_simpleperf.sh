# shellcheck shell=sh disable=SC2154  # the variables are set by profilers.py
# Records the command "$@" with simpleperf, and leaves the files $data and $samples in $folder.
# Exits with $not_installed if there is no simpleperf.

command -v simpleperf >/dev/null || exit "$not_installed"

simpleperf record -e cpu-clock:u -o "$folder/$data" "$@" || exit
simpleperf report -i "$folder/$data" -n --no-demangle --sort vaddr_in_file,symbol \
  >"$folder/$samples"
