# shellcheck shell=sh
# Moves a bundle that has been pushed into the store, in one step, and lists it.
# Takes $folder, $partial, $bundle, and the functions hash_files and list_files.
# shellcheck disable=SC2154

cd "$partial" || exit
hash_files
chmod -R 755 . || exit

cd "$folder/store" || exit
rm -rf "$bundle"
mv "$partial" "$bundle" && list_files "$bundle"
