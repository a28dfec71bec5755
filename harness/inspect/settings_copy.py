# SPDX-License-Identifier: MIT
"""Copies a guest's settings to the host, where `audit` can read them: a guest has no Python."""

import re
from pathlib import Path

from keytrace.errors import GuestError
from keytrace.harness.machine.guest import Guest

FOLDERS = (
    "/sys/* /sys/class/* /sys/class/iommu/* /sys/class/mem/* /sys/bus/pci/slots/* "
    "/sys/bus/pci/devices/*/iommu_group /sys/class/block/*/slaves/* /sys/bus/wmi/devices/*"
)
FILES = (
    "/proc/cmdline /proc/swaps /proc/self/mountinfo /proc/sys/kernel/osrelease /proc/config.gz "
    "/sys/power/state /sys/power/mem_sleep /sys/power/resume /sys/kernel/security/l* "
    "/sys/firmware/acpi/tables/FACP /sys/firmware/acpi/tables/DMAR /sys/firmware/acpi/tables/IVRS "
    "/sys/bus/pci/devices/*/class /sys/bus/pci/devices/*/removable "
    "/sys/bus/pci/devices/*/vendor /sys/bus/pci/devices/*/device "
    "/sys/bus/pci/devices/*/iommu_group/type /sys/bus/pci/devices/*/iommu_group/reserved_regions "
    "/proc/iomem /sys/bus/thunderbolt/devices/domain*/* "
    "/sys/class/block/*/dev /sys/class/block/*/dm/name /sys/class/block/*/dm/uuid"
)
LIST = f"""
for path in {FOLDERS}; do [ -d $path ] && echo $path/; done
hex() {{ echo -n "$1 "; hexdump -ve '1/1 "%02x"'; echo; }}
for path in {FILES}; do [ -f $path ] && hex $path < $path; done
dmesg | grep auto-init | hex /dev/kmsg
"""
# No part of a path begins with a dot, so none leads out of the copy.
ENTRY = re.compile(r"/((?:\w[\w:.+-]*/)*)(?:(\w[\w:.+-]*) ((?:[0-9a-f]{2})*))?")


async def copy_settings(guest: Guest, root: Path) -> None:
    """Links become the folders that they lead to."""
    for line in filter(None, (await guest.run(LIST)).splitlines()):
        if not (entry := ENTRY.fullmatch(line)):
            raise GuestError(f"the guest garbled the list of its settings: {line[:80]}")
        folder, name, contents = entry.groups()
        (root / folder).mkdir(parents=True, exist_ok=True)
        if name:
            (root / folder / name).write_bytes(bytes.fromhex(contents))
