# shellcheck shell=sh disable=SC2154  # the variable is set by folder.py
# Runs before the linker, and edits its arguments: $edited takes the place of the compiler's object.

for word; do
  shift
  case $word in
    *.o) word=$edited ;;
  esac
  set -- "$@" "$word"
done
