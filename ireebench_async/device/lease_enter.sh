# shellcheck shell=sh
# Goes into the lease's folder, to write there. Takes $folder.
# shellcheck disable=SC2154

# The next holder may be another user.
umask 0
if [ -L "$folder" ]; then
  echo "$folder is a link. Remove it" >&2
  exit 1
fi
[ -d "$folder" ] || mkdir -p "$folder"
cd "$folder" || exit

# create FILE TEXT. With `set -C` the file is a new one, so no link is followed.
create() {
  if [ -e "$1" ] || [ -L "$1" ]; then rm -f "$1"; fi
  if [ -n "$2" ]; then (set -C; echo "$2" >"$1"); else (set -C; : >"$1"); fi
}
