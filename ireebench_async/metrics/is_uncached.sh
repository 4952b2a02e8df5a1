# shellcheck shell=sh
# Prints "uncached" if reading the middle of the file $1, of $2 bytes, takes a read from storage.
# It must be a shell of its own, since the kernel counts for it what its children have read.

read_bytes() {
  while read -r name count; do
    [ "$name" != read_bytes: ] || echo "$count"
  done <"/proc/$$/io"
}

dd if=/dev/null count=0 2>/dev/null # so that loading dd is not counted
before=$(read_bytes)
dd if="$1" of=/dev/null bs=1 skip=$(($2 / 2)) count=1 2>/dev/null
after=$(read_bytes)
[ -n "$before" ] && [ "$after" != "$before" ] && echo uncached
