# shellcheck shell=sh
# Drops the files $@ from Linux's page cache, which any reader may do. It takes GNU's dd.
# Pages that are still to be written cannot be dropped, so they are written first.

sync "$@" 2>/dev/null
for file in "$@"; do
  dd if="$file" iflag=nocache count=0 || exit
done
