# shellcheck shell=sh
# Debian's toybox has no dd, so this is GNU's, less what Android's lacks. Takes no variables.
case $* in
  *flag=*nocache*)
    echo "dd: bad iflag=nocache" >&2
    exit 1
    ;;
esac
exec /system/bin/gnu-dd "$@"
