# shellcheck shell=sh
# Kills the marked processes, and waits up to two seconds until they have gone.
# Takes the function find_marked, which sets $pids.
# shellcheck disable=SC2154

tries=0
while find_marked; [ -n "$pids" ] && [ $tries -lt 20 ]; do
  # shellcheck disable=SC2086  # a word for each process
  kill -KILL $pids 2>/dev/null
  tries=$((tries + 1))
  sleep 0.1
done
true
