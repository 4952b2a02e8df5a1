# shellcheck shell=sh
# Moves bundles that have been pushed into the store, each in one step, and lists them.
# Takes $folder, $partial, $bundles, which are ids with spaces between them, and the functions
# hash_files, hand_over and list_files.
# shellcheck disable=SC2154,SC2086

cd "$partial" || exit
hash_files
chmod -R 755 . || exit
hand_over .

for bundle in $bundles; do
  [ ! -e "$folder/store/$bundle" ] || rm -rf "$folder/store/$bundle"
done
mv $bundles "$folder/store" && cd "$folder/store" && list_files $bundles
