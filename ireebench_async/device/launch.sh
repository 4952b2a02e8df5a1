# shellcheck shell=sh
# The frame of a launch. It forks nothing.
#
# Takes $launch_divider and $launch_folder, and these functions:
#   is_leased, renew_lease            from the lease
#   before_tool, after_tool, report   from the instruments
#   run_tool
# Its stdout is the tool's, and then named sections. Its status is the tool's.
# shellcheck disable=SC2154

section() { echo "$launch_divider$1"; }

is_leased || exit
cd "$launch_folder" || exit 125

before_tool >/dev/null 2>&1
run_tool
launch_status=$?
after_tool >/dev/null 2>&1

# Without this section, nothing that was measured can be trusted.
is_leased && section leased && renew_lease
report 2>/dev/null
exit $launch_status
