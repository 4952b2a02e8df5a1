# shellcheck shell=sh disable=SC2154  # the variables are set above this text
# Gives a host its own users and writable folders. It shares the rest with the controller.
# Takes: home, passwd, boot_id.
mount -t proc proc /proc
mount --bind "$passwd" /etc/passwd
mount --bind "$boot_id" /proc/sys/kernel/random/boot_id
for private in /var/log /var/tmp /dev/shm /home; do
  mount -t tmpfs none "$private"
done
mkdir /home/lab
mount --bind "$home" /home/lab
mount --bind "$home/tmp" /tmp
