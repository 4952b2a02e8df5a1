# shellcheck shell=sh
# Notes which bundles were used, and empties the scratch folder.
# Takes $folder and $vouchers, which are names with spaces between them.
# shellcheck disable=SC2154

cd "$folder/store" || exit
for voucher in $vouchers; do
  : >"$voucher"
done

# Most often it is empty, and then `rm` need not be started.
set -- ../tmp/*
[ ! -e "$1" ] || rm -rf "$@"
