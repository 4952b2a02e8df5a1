# shellcheck shell=sh
# Prints a reading every $period seconds, for as long as the file $flag and the process $owner last.
# Where it runs as root, nobody else could end it. Takes the functions read_clock and take_reading.
# shellcheck disable=SC2154

while [ -e "$flag" ] && kill -0 "$owner"; do
  read_clock
  echo
  echo "sampled at $clock"
  take_reading
  sleep "$period"
done
