# shellcheck shell=sh disable=SC2154  # the variables are set above this text
# The start of a Snapdragon's `taskset`. A core that was left idle is paused, and a mask with no
# other core is refused, until load has woken it.
# Takes: paused_mask, core_ctl (its folder), tries (how many refusals that takes).
read -r least <"$core_ctl/min_cpus"
read -r refusals </data/refusals
if [ "$least" = 0 ] && [ $((0x$1 & ~0x$paused_mask)) = 0 ]; then
  if [ "${refusals:-0}" -lt "$tries" ]; then
    echo $((refusals + 1)) >/data/refusals
    echo "taskset: failed to set pid $$'s affinity: Invalid argument" >&2
    exit 1
  fi
  # It is paused again soon after real work has ended.
  [ "$2" = true ] || echo 0 >/data/refusals
fi
