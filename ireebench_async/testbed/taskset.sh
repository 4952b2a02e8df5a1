# shellcheck shell=sh disable=SC2154  # the variable is set above this text
# A phone's `taskset MASK PROGRAM...`. Takes: cpu_root.
# The controller may have fewer cores than a phone, so the mask is recorded and not applied.
read -r present <"$cpu_root/present"
last_cpu=${present##*[-,]}
mask=$((0x$1))
if [ "$mask" = 0 ] || [ $((mask >> (last_cpu + 1))) != 0 ]; then
  echo "taskset: Invalid argument" >&2
  exit 1
fi
echo "$1" >>/data/taskset.log
shift

# Every launch passes through here, so this is also where an Arm phone gets its emulator.
case $1 in
  */ld-linux-aarch64*) exec /usr/bin/qemu-aarch64 -L /none "$@" ;;
esac
exec "$@"
