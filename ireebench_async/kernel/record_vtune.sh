# shellcheck shell=sh disable=SC2154  # the variables are set by profilers.py
# Records the command "$@" with VTune, and leaves the files $data and $samples in $folder.
# Exits with $not_installed if there is no VTune.

if command -v vtune >/dev/null; then
  vtune=vtune
elif command -v amplxe-cl >/dev/null; then
  # Its old name.
  vtune=amplxe-cl
else
  exit "$not_installed"
fi

"$vtune" -collect uarch-exploration -result-dir "$folder/vtune" -- "$@" || exit
"$vtune" -report hotspots -result-dir "$folder/vtune" -format csv -csv-delimiter comma \
  >"$folder/$samples" || exit
tar -czf "$folder/$data" -C "$folder" vtune
