#!/bin/sh
# SPDX-License-Identifier: MIT
# The init of the hardware image: a shell on the screen, and one on the first serial port.
export PATH=/bin
mkdir -p /dev /proc /sys /tmp /mnt
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys

# The kernel passes keytrace=ENTRY on from its command line. The capture system mounts nothing.
if [ "$keytrace" = target ]; then
    # A USB disk takes some seconds to appear.
    for _ in $(seq 60); do
        disk=$(findfs LABEL=KEYTRACE 2> /dev/null) && break
        sleep 1
    done
    # With sync, what is written there outlives a power cut.
    mount -t vfat -o sync "$disk" /mnt || notice="The boot disk is missing: /mnt is only RAM."
fi

shell_on() {
    stty -F "$1" > /dev/null 2>&1 || return
    while :; do
        echo "keytrace $keytrace system. $notice" > "$1"
        PS1="$keytrace# " setsid sh -c 'exec sh -i <> "$0" >&0 2>&0' "$1"
        sleep 1
    done
}
shell_on /dev/tty1 &
shell_on /dev/ttyS0 &
wait
