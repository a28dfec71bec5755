# SPDX-License-Identifier: MIT
"""Loop-Amnesia: many volumes under one master, and a new master after each sleep."""

import os

import pytest

from keytrace.harness.machine.sleep import enable_swap, hibernated, suspended
from keytrace.model.secret import Secret
from keytrace.scenarios.detectors.key_registers import holding_key
from keytrace.targets.loop_amnesia.manifest import TARGET
from keytrace.targets.sdk.key_entry import enter_key
from keytrace.targets.sdk.volumes import Volume
from tests.guest import job_is_waiting, job_status, keyed_cpus, leaks_in_ram, start_job
from tests.sweeps import sweep

pytestmark = pytest.mark.anyio

SPARE_MTRRS = [f"MSR{number:#x}" for number in range(0x208, 0x210)]


@pytest.fixture
def target():
    return TARGET


async def masters_in_msrs(guest):
    cpus = (await guest.collect_registers("test")).registers
    return [
        b"".join((cpu[name] >> 12).to_bytes(2, "little") for name in SPARE_MTRRS) for cpu in cpus
    ]


async def test_wrapped_keys_are_in_ram_and_plain_ones_are_not(guest, trial):
    assert trial.notes() == {"msrs": "spare-mtrrs"}
    assert await masters_in_msrs(guest) == [trial.masters[0]] * 2
    wrapped = [Secret(name, value) for name, value in trial.markers().items() if "wrapped" in name]
    found = await leaks_in_ram(guest, [*trial.secrets, *wrapped])
    assert {finding.secret for finding in found} == {"wrapped_key_1", "wrapped_key_2"}
    assert trial.output_is_correct(guest)


async def test_counters_that_drop_writes_are_refused(boot_guest):
    guest = await boot_guest(TARGET.parts)
    for bank in ("amd-counters", "intel-counters"):
        assert (await guest.attempt(f"insmod /lib/amnesia.ko msrs={bank}"))[0] != 0
    assert "nowhere to keep the master key" in await guest.run("dmesg")
    assert (await guest.attempt("test -e /dev/cpukey"))[0] == 1
    await guest.run("insmod /lib/amnesia.ko msrs=spare-mtrrs")


@pytest.mark.parametrize("sleep", sweep([suspended, hibernated], in_ci=[suspended]))
async def test_each_volume_waits_until_its_key_is_wrapped_again(guest, trial, sleep):
    await enable_swap(guest)
    async with sleep(guest):
        assert await masters_in_msrs(guest) == [bytes(16)] * 2
    disks = [guest.disks[0].read(), guest.disks[1].read()]
    first, second = (volume.key for volume in trial.volumes)

    await start_job(guest, trial.next_lap())
    await trial.enter_new_master(guest)
    with guest.keys.offering(second):
        assert "wrong key" in (await guest.attempt("cpukey -s 1 channel"))[1]
    assert await job_is_waiting(guest)
    assert [guest.disks[0].read(), guest.disks[1].read()] == disks

    await enter_key(guest, first, slot=1)
    assert await job_is_waiting(guest)
    assert guest.disks[0].read() != disks[0] and guest.disks[1].read() == disks[1]

    await enter_key(guest, second, slot=2)
    assert await job_status(guest) == 0
    assert await masters_in_msrs(guest) == [trial.masters[1]] * 2
    assert trial.output_is_correct(guest)


async def test_module_makes_a_fresh_master_of_its_own_and_leaves_no_copy(guest, trial):
    masters = [trial.masters[0]]
    for _ in range(2):
        async with suspended(guest):
            pass
        for slot, volume in trial.slots.items():
            await enter_key(guest, volume.key, slot)
        on_cpu0, on_cpu1 = await masters_in_msrs(guest)
        assert on_cpu0 == on_cpu1 and on_cpu0 not in [*masters, bytes(16)]
        masters.append(on_cpu0)
        assert await leaks_in_ram(guest, [Secret("master", on_cpu0, "aes")]) == []
        await trial.work(guest)
    assert trial.output_is_correct(guest)


async def test_late_cpu_cannot_be_given_another_master(guest, trial):
    await guest.run("cd /sys/devices/system/cpu/cpu1; echo 0 > online; echo 1 > online")
    with guest.keys.offering(os.urandom(16)):
        assert "wrong key" in (await guest.attempt("cpukey -b 128 channel"))[1]
    assert await keyed_cpus(guest) == "0"
    assert holding_key((await guest.collect_registers("test")).registers, trial)[1] == []
    await guest.run(f"taskset 2 {trial.next_lap()}")
    assert trial.output_is_correct(guest)


async def test_many_volumes_each_use_their_own_key(boot_guest):
    volumes = {
        slot: Volume(f"v{slot}", os.urandom(size))
        for slot, size in zip([*range(1, 18), 2**32 - 1], [16, 24, 32] * 6, strict=True)
    }
    guest = await boot_guest(TARGET.parts, [2**20])
    text = await guest.run("insmod /lib/amnesia.ko; seq 999 | head -c 512 | tee /tmp/text")
    for slot, volume in volumes.items():
        await enter_key(guest, volume.key, slot)
    for slot, volume in volumes.items():
        dummy = slot.to_bytes(4).ljust(len(volume.key), b"\0").hex()
        await guest.run(
            f"{volume.open_command('/dev/vdb', 'cbc(amnesia)', dummy)} && "
            f"dd if=/tmp/text of={volume.path} conv=fsync && volume close {volume.name}"
        )
        assert volume.decrypt(guest.disks[0].read()[:512]).decode() == text
    unknown_slot = Volume("v", bytes(32)).open_command("/dev/vdb", "cbc(amnesia)", "77" * 32)
    assert (await guest.attempt(unknown_slot))[0] == 1
