# shellcheck shell=sh
# A phone's `input keyevent KEY`, which changes what `dumpsys power` says. Takes no variables.
case $2 in
  *SLEEP) state=Asleep ;;
  *) state=Awake ;;
esac
echo "mWakefulness=$state" >/data/dumpsys/power
