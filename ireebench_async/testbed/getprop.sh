# shellcheck shell=sh
# A phone's `getprop [NAME]`, from a file of NAME=VALUE lines. Takes no variables.
if [ $# = 0 ]; then
  sed 's/\([^=]*\)=\(.*\)/[\1]: [\2]/' /system/build.prop
else
  sed -n "s/^$1=//p" /system/build.prop
fi
