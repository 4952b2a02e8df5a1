# shellcheck shell=sh
# Tries to take the lease. It follows lease_enter.sh.
# Takes $generation, $token, $holder (its encoded record), $boot and $now.
# Whoever loses a race exits with 0. The winner goes on, to the listing that follows this script.
# shellcheck disable=SC2154

mine=hold.$generation

for file in hold.*; do
  [ ! -L "$file" ] || rm -f "$file"
done

# With `set -C`, only one of several claimants can create the file. 9: it could not be filled.
(set -C; { echo "$holder $boot $now" || exit 9; } >"$mine") 2>/dev/null
case $? in
0) ;;
9)
  rm -f "$mine"
  echo "is the disk full?" >&2
  exit 1
  ;;
*)
  [ -e "$mine" ] && exit 0
  # It failed for another reason. Fail again, with the shell's own message.
  (set -C; : >"$mine") && rm -f "$mine"
  exit 1
  ;;
esac

# Others may have taken the lease, and removed this generation's file, since we looked.
for file in hold.*; do
  if [ "${file#hold.}" -gt "$generation" ]; then
    rm -f "$mine"
    exit 0
  fi
done

# What earlier holders left, with one `rm`. Losing its beat file fences a holder out.
set -- beat.* free.* undo.*
for file in hold.*; do
  [ "$file" = "$mine" ] || set -- "$@" "$file"
done
rm -f "$@"
create "beat.$token" "$boot $now"
