# SPDX-License-Identifier: MIT
"""The command itself, on a guest's live /sys, /proc and /dev."""

import json

import pytest

from keytrace.harness.dma.machine import CONFIGURATIONS
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.machine.sleep import enable_swap
from keytrace.scenarios.lab.exposure import audit_guest
from tests.guest.python import keytrace_in_guest, make_python_disk, mount_python_disk

MODULES = ["keytrace.cli", "keytrace.audit", "keytrace.reports.audit"]
DISK_SIZE = 200 * 2**20


@pytest.mark.anyio
async def test_audit_inside_a_guest_equals_the_audit_of_its_copy(boot_guest, tmp_path):
    hardware = CONFIGURATIONS["intel-lazy"].equip(Hardware(cpus=1, memory_mib=256, timeout=600))
    guest = await boot_guest((), [DISK_SIZE], **vars(hardware))
    make_python_disk(guest.disks[0].file, DISK_SIZE, MODULES, [], tmp_path)
    await mount_python_disk(guest, 0)
    await enable_swap(guest)

    status, output = await guest.attempt(keytrace_in_guest("audit", "--json"))
    assert status == 1, output
    assert json.loads(output) == (await audit_guest(guest)).model_dump()
