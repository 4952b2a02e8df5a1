# shellcheck shell=sh
# A phone's `cmd SERVICE ARGUMENT...`. Other answers are files in /data/cmd. Takes no variables.
echo "$@" >>/data/cmd.log
case "$1 $2 $3" in
  "power set-wakelock acquire") echo held >/data/wakelock ;;
  "power set-wakelock release") : >/data/wakelock ;;
  *) cat "/data/cmd/$1-$2" 2>/dev/null || exit 20 ;;
esac
