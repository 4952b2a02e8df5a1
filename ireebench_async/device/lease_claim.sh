# shellcheck shell=sh
# Tries to take the lease. Run in the lease's folder, with umask 0.
# Takes $generation, $token, $holder (its encoded record), $boot and $now.
# Whoever loses a race exits with 0. The winner goes on, to the listing that follows this script.
# shellcheck disable=SC2154

mine=hold.$generation

# With `set -C`, only one of several claimants can create the file.
if ! (set -C; : >"$mine") 2>/dev/null; then
  [ -e "$mine" ] && exit 0
  # It failed for another reason. Fail again, with the shell's own message.
  : >"$mine"
  exit 1
fi

# Others may have taken the lease, and removed this generation's file, since we looked.
for file in hold.*; do
  if [ "${file#hold.}" -gt "$generation" ]; then
    rm -f "$mine"
    exit 0
  fi
done

if ! echo "$holder $boot $now" >"$mine"; then
  rm -f "$mine"
  echo "is the disk full?" >&2
  exit 1
fi

# What earlier holders left, with one `rm`. Losing its beat file fences a holder out.
set -- beat.* free.*
for file in hold.*; do
  [ "$file" = "$mine" ] || set -- "$@" "$file"
done
rm -f "$@"
echo "$boot $now" >"beat.$token"
