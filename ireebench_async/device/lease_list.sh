# shellcheck shell=sh
# Prints the time, and each file of the lease: its name alone, then its name before each line.
# Run in the lease's folder. Takes $now.
# shellcheck disable=SC2154

echo "now $now"
for file in hold.* beat.* free.* undo reserved; do
  if [ ! -f "$file" ] || [ -L "$file" ]; then continue; fi
  echo "$file"
  while read -r line; do
    echo "$file $line"
  done <"$file"
done
true
