# shellcheck shell=sh disable=SC2154  # the variables are set above this text
# What every device does first, as process 1 of its namespaces. Its own boot script follows.
# Takes: name, address, mac. Also boot_id, a file, for the script that follows.
set -e

# The controller sends a line once it has put eth0 in here.
read -r _

hostname "$name"
ip link set lo up
ip addr add "$address/16" dev eth0
ip link set eth0 address "$mac" up
