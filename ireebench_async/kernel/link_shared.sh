# shellcheck shell=sh disable=SC2154  # the variable is set by folder.py
# Runs before the linker, and replaces its arguments: it makes a shared library of $edited alone.
# Sets $output to the file that the compiler asked for.

while [ "$1" != -o ]; do
  shift
done
output=$2
set -- -flavor gnu -shared --build-id -o "$output" "$edited"
