# shellcheck shell=sh
# Makes a folder for one sweep's files, and prints its path.
# Takes $parent, which may be relative to the home folder, and $name.
# shellcheck disable=SC2154

command -v adb >/dev/null || exit
cd && mkdir -p "$parent/$name" && cd "$parent" || exit
find . -mindepth 1 -maxdepth 1 -mmin +1440 -exec rm -rf {} + 2>/dev/null
echo "$PWD/$name"
