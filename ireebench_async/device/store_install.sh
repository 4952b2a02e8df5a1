# shellcheck shell=sh
# Moves a bundle that has been pushed into the store, in one step, and lists it.
# Takes $folder, $partial, $bundle, and the functions hash_files, hand_over and list_files.
# shellcheck disable=SC2154

cd "$partial" || exit
hash_files
chmod -R 755 . || exit
hand_over .

cd "$folder/store" || exit
rm -rf "$bundle"
mv "$partial" "$bundle" && list_files "$bundle"
