# SPDX-License-Identifier: MIT
"""A key register that changes after entry stops the work, and spoils no data."""

from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from keytrace.harness.machine.sleep import suspended
from keytrace.scanners.scan import scan
from keytrace.targets import find_target
from keytrace.targets.ecc import k163
from keytrace.targets.sdk import Module, Program
from keytrace.targets.sdk.key_entry import check_value, enter_key
from keytrace.targets.trevisor.manifest import TrevisorTrial
from tests.guest import FOLDER, debug_registers, job_status, keyed_cpus, start_job
from tests.sweeps import sweep
from tests.targets.patches import patched
from tests.targets.started import started

pytestmark = pytest.mark.anyio

FLIP, SPLIT_BLOCK = Module("flip", (FOLDER / "flip",)), Program(FOLDER / "split-block.c")
REFUSED = "Input/output error"


async def flip(guest, register, *cpus):
    await guest.load_module("flip")
    for cpu in cpus:
        await guest.run(f"echo {register} | taskset -c {cpu} tee /sys/module/flip/parameters/name")


async def assert_io_is_refused(guest, volume, cpu):
    disk = guest.disks[0].read()
    for ends in (
        f"if=/bin/busybox of={volume.path} oflag=direct",
        f"if={volume.path} iflag=direct",
    ):
        status, output = await guest.attempt(f"taskset -c {cpu} dd {ends} bs=4k count=1 > /tmp/out")
        assert status and REFUSED in output
    assert guest.disks[0].read() == disk


@pytest.mark.parametrize("name", ["tresor", "loop-amnesia"])
async def test_disk_is_not_written_under_a_changed_key(kernel, name):
    target = find_target(name)
    trial = target.trial(None)
    async with started(kernel, target, trial, [FLIP]) as guest:
        for register in list(trial.key_registers()):
            await flip(guest, register, 0, 1)
            for cpu in (0, 1):
                await assert_io_is_refused(guest, trial.volumes[0], cpu)
            assert await keyed_cpus(guest) == ""
            await trial.enter_again(guest)
        assert "a key register of CPU 1 has changed" in await guest.run("dmesg")
        await trial.work(guest)
        assert trial.output_is_correct(guest)


async def test_other_cpus_take_over_and_no_trace_of_the_wrong_key_is_stored(kernel):
    target = find_target("tresor")
    trial = target.trial(None)
    async with started(kernel, target, trial, [FLIP, SPLIT_BLOCK]) as guest:
        right = (await debug_registers(guest))[0]
        await flip(guest, "DR2", 1)
        wrong = (await debug_registers(guest))[1]
        # 17 bytes are nothing but ciphertext stealing.
        encrypt = "taskset -c 1 split-block 'xts(tresor)' 17"
        assert REFUSED in (await guest.attempt(encrypt))[1]
        assert await debug_registers(guest) == [right, bytes(32)]

        checks = {"right": check_value(right), "wrong": check_value(wrong)}
        counts = scan((await guest.collect("test")).image, markers=checks).markers
        assert [name for name in checks if any(counts[name].values())] == ["right"]

        reference = Cipher(algorithms.AES(right), modes.XTS(bytes(16))).encryptor()
        assert await guest.run(encrypt) == reference.update(bytes(17)).hex()
        await trial.work(guest)
        assert trial.output_is_correct(guest)


async def test_no_volume_key_is_wrapped_under_a_changed_master(kernel):
    target = find_target("loop-amnesia")
    trial = target.trial(None)
    async with started(kernel, target, trial, [FLIP]) as guest:
        for cpus in ([0], [1]):
            await flip(guest, "MSR0x20f", *cpus)
            for slot, volume in trial.slots.items():
                await enter_key(guest, volume.key, slot)
            await trial.work(guest)
        assert await keyed_cpus(guest) == "0-1", "the last copy was lost, so a new master was made"
        assert trial.output_is_correct(guest)


async def test_ecc_gives_no_product_of_a_changed_scalar(kernel):
    target = find_target("ecc")
    trial = target.trial(None)
    derive = f"ecdh derive {k163.GENERATOR.hex()}"
    async with started(kernel, target, trial, [FLIP]) as guest:
        await flip(guest, "DR1", 0, 1)
        # CPU 1 refuses, then hands its request to CPU 0, which refuses, and then none has a key.
        for _ in range(3):
            await start_job(guest, f"taskset -c 1 {derive}")
            assert await job_status(guest) == 1
            assert "a key register has changed" in await guest.run("cat /tmp/output")
        await trial.enter_again(guest)
        await trial.work(guest)
        assert trial.output_is_correct(guest)


@pytest.mark.parametrize("mode", sweep(["xts", "cbc"], in_ci=["xts"]))
async def test_hypervisor_writes_no_sector_under_a_changed_key(kernel, mode):
    target = patched(find_target("trevisor"), "flip-on-request")
    trial = TrevisorTrial(None, mode)
    async with started(kernel, replace(target, drivers=(*target.drivers, "msr")), trial) as guest:
        for cpu in (0, 1):
            seek = f"oflag=seek_bytes seek={0x12345678} conv=notrunc"
            await guest.run(f"dd if=/dev/zero of=/dev/cpu/{cpu}/msr bs=8 count=1 {seek}")
        assert trial.volume.key not in await debug_registers(guest)
        await assert_io_is_refused(guest, trial.volume, 0)
        assert b"a key register has changed" in guest.vm.console.output

        async with suspended(guest):
            pass
        await trial.enter_again(guest)
        await trial.work(guest)
        assert trial.output_is_correct(guest)
