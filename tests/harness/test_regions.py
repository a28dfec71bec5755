# SPDX-License-Identifier: MIT
"""The watcher on a PC whose RAM lies on both sides of the PCI hole."""

from contextlib import ExitStack

import pytest

from keytrace.harness.build.initramfs import build_system
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.model.secret import Secret
from keytrace.scenarios.detectors import Plan
from keytrace.scenarios.detectors.watcher import StoreWatch
from keytrace.scenarios.run.programs import UsersWork
from keytrace.targets.sdk.target import Blueprint

pytestmark = [pytest.mark.anyio, pytest.mark.exhaustive]


# Linux hands out its highest memory first.
@pytest.mark.parametrize(("arguments", "is_high"), [((), True), (("mem=1G",), False)])
async def test_store_is_seen_at_its_physical_address(kernel, arguments, is_high):
    hardware = Hardware(cpus=1, memory_mib=4096, kernel_arguments=arguments, timeout=600)
    with ExitStack() as stack:
        system, trial = build_system(kernel, ()), UsersWork()
        watch = StoreWatch(Plan(Blueprint("bare", "", ()), trial, system, hardware), stack)
        watcher = watch.watcher
        async with boot(system, hardware, instruments=[watch]) as guest:
            trial.secrets = [Secret("planted", guest.canary)]
            watch.start(guest)
            await guest.plant_canary()
            remaining = [seen for seen in watcher.sightings() if seen.copies_in_ram]
            found = [
                seen.address
                for seen in remaining
                if await guest.vm.read_memory(seen.address, 16) == guest.canary
            ]
    assert found
    assert {address >= 2**32 for address in found} == {is_high}
