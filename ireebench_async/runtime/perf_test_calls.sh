# shellcheck shell=sh
# Runs onnxruntime_perf_test, which writes each call's seconds to a file, and sums those up.
# $1 is how many calls to skip, $2 how many make a stretch, and the rest is the command.

skipped=$1
each=$2
shift 2
file=calls.$$
rm -f "$file"
"$@" "$file"
status=$?
if [ $status = 0 ]; then
  # shellcheck disable=SC2016  # the dollar is awk's
  adding='NF < 5 || ++seen <= skipped { next } { seconds += $(NF - 3) }'
  telling='++calls == each { printf "stretch: %.9f s\n", seconds; calls = seconds = 0 }'
  awk -F, -v skipped="$skipped" -v each="$each" "$adding $telling" "$file"
fi
rm -f "$file"
exit $status
