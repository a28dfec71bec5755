# SPDX-License-Identifier: MIT
"""TRESOR under dm-crypt: what it encrypts and refuses, and how it survives hotplug and sleep."""

import os

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.harness.machine.sleep import enable_swap, hibernated, suspended
from keytrace.targets.sdk.key_entry import enter_key
from keytrace.targets.tresor.manifest import TARGET, TresorTrial
from tests.guest import (
    debug_registers,
    job_is_waiting,
    job_status,
    keyed_cpus,
    start_job,
)

pytestmark = pytest.mark.anyio

NO_KEY = bytes(32)
CPU1 = "/sys/devices/system/cpu/cpu1/online"


@pytest.fixture
def target():
    return TARGET


async def test_disk_decrypts_on_the_host_in_every_mode(boot_guest):
    guest = await boot_guest(TARGET.parts, [2**20])
    text = await guest.run("insmod /lib/tresor.ko; seq 9999 | head -c 8192 | tee /tmp/text")
    for mode, size, sector in [
        ("cbc", 16, 512),
        ("cbc", 24, 512),
        ("cbc", 32, 4096),
        ("xts", 32, 512),
        ("xts", 32, 4096),
    ]:
        key = os.urandom(size)
        await enter_key(guest, key)
        assert await debug_registers(guest) == [key.ljust(32, b"\0")] * 2
        await guest.run(
            f"volume open v /dev/vdb tresor-{mode}-plain64 {'00' * size} {sector} && "
            "dd if=/tmp/text of=/dev/mapper/v conv=fsync && volume close v && cpukey forget"
        )
        assert await debug_registers(guest) == [NO_KEY] * 2

        disk, plaintext = guest.disks[0].read(), b""
        for number in range(8192 // sector):
            chaining = getattr(modes, mode.upper())(number.to_bytes(16, "little"))
            block = disk[number * sector :][:sector]
            plaintext += Cipher(algorithms.AES(key), chaining).decryptor().update(block)
        assert plaintext.decode() == text, (mode, size, sector)


async def test_volume_that_does_not_fit_the_key_is_refused(boot_guest):
    guest = await boot_guest(TARGET.parts, [2**20])
    await guest.run("insmod /lib/tresor.ko")

    async def opens(mode, size):
        command = f"volume open v /dev/vdb tresor-{mode}-plain64 {'01' * size} && volume close v"
        return (await guest.attempt(command))[0] == 0

    assert not await opens("cbc", 32), "no key was entered"
    await enter_key(guest, os.urandom(32))
    assert await opens("cbc", 32) and await opens("xts", 32)
    assert not await opens("xts", 48) and not await opens("xts", 64)
    assert not await opens("cbc", 16), "half of the key would be ignored"

    await guest.run("cpukey forget")
    await enter_key(guest, os.urandom(16) * 2)
    assert await opens("cbc", 32) and not await opens("xts", 32)

    await guest.run("cpukey forget")
    await enter_key(guest, os.urandom(16))
    assert await opens("cbc", 16) and not await opens("cbc", 32)


async def test_key_cannot_be_taken_from_an_open_volume(guest, trial):
    assert "in use" in (await guest.attempt("cpukey forget"))[1]
    assert (await guest.attempt("rmmod tresor"))[0] != 0
    with guest.keys.offering(os.urandom(32)):
        assert "wrong key" in (await guest.attempt("cpukey channel"))[1]
    assert (await guest.attempt("cpukey channel"))[0] != 0, "the channel offers nothing"
    assert await debug_registers(guest) == [trial.volume.key] * 2

    await guest.run("volume close volume && rmmod tresor")
    assert await debug_registers(guest) == [NO_KEY] * 2


async def test_late_cpu_has_no_key_and_its_work_goes_elsewhere(guest, trial):
    await guest.run(f"echo 0 > {CPU1}")
    assert await debug_registers(guest) == [trial.volume.key, NO_KEY]
    await guest.run(f"echo 1 > {CPU1}")
    assert await keyed_cpus(guest) == "0"
    await guest.run(f"taskset 2 {trial.next_lap()}")
    assert await debug_registers(guest) == [trial.volume.key, NO_KEY]

    await trial.enter_again(guest)
    assert await debug_registers(guest) == [trial.volume.key] * 2
    await trial.work(guest)
    assert trial.output_is_correct(guest)


async def test_hotplug_during_io_loses_nothing(guest, trial):
    await start_job(guest, f"taskset 1 {trial.endless_work()}")
    for _ in range(5):
        await guest.run(f"echo 0 > {CPU1}; echo 1 > {CPU1}")
        await trial.enter_again(guest)
    await guest.run("killall exercise")
    assert await job_status(guest) == 128 + 15
    assert trial.output_is_correct(guest)


async def test_last_keyed_cpu_stays_online(guest, trial):
    async with suspended(guest):
        pass
    # CPU 0 can never go offline, so it gets a wrong key and CPU 1 the right one.
    with guest.keys.offering(os.urandom(32), trial.volume.key):
        assert "wrong key" in (await guest.attempt("cpukey channel"))[1]
    assert await keyed_cpus(guest) == "1"
    assert "busy" in (await guest.attempt(f"echo 0 > {CPU1}"))[1]
    await trial.work(guest)

    await trial.enter_again(guest)
    await guest.run(f"echo 0 > {CPU1}")
    assert trial.output_is_correct(guest)


@pytest.mark.parametrize("sleep", [suspended, hibernated])
async def test_io_waits_for_the_right_key_after_sleep(guest, trial, sleep):
    await enable_swap(guest)
    async with sleep(guest):
        assert await debug_registers(guest) == [NO_KEY] * 2
    disk = guest.disks[0].read()

    await start_job(guest, trial.next_lap())
    assert await job_is_waiting(guest)
    for wrong in (os.urandom(32), NO_KEY, trial.volume.key[:16]):
        with guest.keys.offering(wrong):
            assert "wrong key" in (await guest.attempt(f"cpukey -b {8 * len(wrong)} channel"))[1]
    assert await job_is_waiting(guest)
    assert await debug_registers(guest) == [NO_KEY] * 2
    assert guest.disks[0].read() == disk

    await trial.enter_again(guest)
    assert await job_status(guest) == 0
    assert trial.output_is_correct(guest)


async def test_hibernation_image_can_go_to_a_tresor_volume(boot_guest):
    trial = TresorTrial(None, "xts", 4096)
    guest = await boot_guest(TARGET.parts, [64 * 2**20])
    await trial.start(guest)
    await enable_swap(guest, trial.volume.path)
    await guest.run("cat /sys/block/dm-0/dev > /sys/power/resume")

    # A resume would need an initramfs that asks for the key, so the test ends at power-off.
    await hibernated(guest).__aenter__()
    assert await debug_registers(guest) == [NO_KEY] * 2
    assert trial.volume.decrypt(guest.disks[0].read()[:4096]).endswith(b"S1SUSPEND\0")
