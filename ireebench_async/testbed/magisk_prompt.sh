# shellcheck shell=sh disable=SC2154  # the variable is set above this text
# Magisk's `su` with nobody to tap its prompt, which refuses by itself, and for good. Takes: seconds.
if [ "$1" = --help ]; then
  echo MagiskSU
  exit
fi
if [ ! -s /data/magisk ]; then
  sleep "$seconds"
  echo denied >/data/magisk
fi
echo "Permission denied" >&2
exit 13
