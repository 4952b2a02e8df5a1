# shellcheck shell=sh
# Makes the work folder if need be, and lists the store.
# Takes $folder, $new_identity and the functions hand_over and list_files.
# shellcheck disable=SC2154

if [ ! -d "$folder/store" ] || [ ! -d "$folder/tmp" ]; then
  mkdir -p "$folder/store" "$folder/tmp" || exit
fi
cd "$folder/store" || exit

set -- identity.*
[ -e "$1" ] || : >"identity.$new_identity"
hand_over "$folder"
list_files .
