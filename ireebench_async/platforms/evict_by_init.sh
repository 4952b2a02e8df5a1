# shellcheck shell=sh
# Has Android's init drop the whole page cache. From Android 12 on, it then resets the property.

sync
setprop perf.drop_caches 3 || exit
tries=0
until [ "$(getprop perf.drop_caches)" = 0 ]; do
  [ $tries -lt 50 ] || exit
  tries=$((tries + 1))
  sleep 0.1
done
