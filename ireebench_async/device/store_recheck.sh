# shellcheck shell=sh
# Hashes and lists a bundle that is in the store already.
# Takes $folder, $bundle, and the functions hash_files and list_files.
# shellcheck disable=SC2154

cd "$folder/store/$bundle" || exit
chmod -R 755 .
hash_files

cd ..
list_files "$bundle"
