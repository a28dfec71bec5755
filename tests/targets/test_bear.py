# SPDX-License-Identifier: MIT
"""Bear's kernel, driven through its shell. Its cipher is checked against `cryptography`."""

import os
import struct
from contextlib import AsyncExitStack

import numpy as np
import pytest

from keytrace.errors import GuestError
from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.targets.bear.manifest import CUBIEBOARD, TARGET
from keytrace.targets.bear.reference import EVERY_PHASE, FILL, WORD, Fft, Worker
from keytrace.targets.bear.shell import EVERY_SEGMENT, Shell, program_code

pytestmark = [pytest.mark.anyio, pytest.mark.guest]

DRAM = 0x40000000


@pytest.fixture
async def start_bear(anyio_backend):
    async with AsyncExitStack() as stack:

        async def start(key_size=32):
            system, hardware = build_target(TARGET, None), Hardware().on(CUBIEBOARD)
            shell = Shell(
                await stack.enter_async_context(boot(system, hardware)), os.urandom(key_size)
            )
            await shell.enter_key()
            return shell

        yield start


async def spawn(shell, program, dynamic=EVERY_SEGMENT):
    code = program_code(shell.machine.vm.firmware, type(program).__name__.lower())
    return await shell.spawn(
        program.constant + code, program.context_size, program.heap_size, dynamic
    )


async def stored(shell, extent):
    return await shell.machine.vm.read_memory(extent.start, len(extent))


@pytest.mark.parametrize("key_size", [16, 24, 32])
async def test_more_processes_than_fit_take_turns_and_keep_their_state(start_bear, key_size):
    shell, workers = await start_bear(key_size), [Worker() for _ in range(8)]
    processes = [await spawn(shell, worker) for worker in workers]
    for process in processes:
        await shell.wake(process, 20_000)
    report = await shell.finish()
    assert report.switches.number >= 2 * len(workers)
    assert [each.result_sum for each in report.accounts] == [w.digest(20_000) for w in workers]

    # The one that ran last is still on the chip, and the others are not.
    chip = await shell.machine.vm.read_memory(0, 48 * 1024)
    swapped_out = [
        (worker, process)
        for worker, process in zip(workers, processes, strict=True)
        if worker.on_stack not in chip
    ]
    assert len(swapped_out) == len(workers) - 1
    for worker, process in swapped_out:
        assert worker.on_stack in await shell.read(process, "context")
        assert worker.on_stack[:8] not in await stored(shell, process.context)
        assert await shell.read(process, "heap") == worker.in_heap


async def test_static_process_is_decrypted_once_and_never_leaves_the_chip(start_bear):
    shell, worker = await start_bear(), Worker()
    static, other = await spawn(shell, worker, dynamic=()), await spawn(shell, Worker())
    await shell.wake(static, 20_000)
    await shell.wake(other, 60_000)
    report = await shell.finish()
    assert report.accounts[0].result_sum == worker.digest(20_000)
    # Neither displaces the other, so a switch has no time for even one block of AES.
    assert report.switches.number > 2
    mean = report.switches.instructions / report.switches.number
    assert 0 < mean < await shell.time_decryption(16)
    assert not any(await stored(shell, static.context))


async def test_two_transforms_preempt_each_other_and_agree_with_numpy(start_bear):
    shell, sizes = await start_bear(), {Fft(): 512, Fft(): 256, Fft(): 4}
    processes = [await spawn(shell, fft) for fft in sizes]
    for process, points in zip(processes, sizes.values(), strict=True):
        await shell.wake(process, points | EVERY_PHASE)
    assert (await shell.finish()).switches.number > 20
    for process, (fft, points) in zip(processes, sizes.items(), strict=True):
        heap = await shell.read(process, "heap")
        assert fft.is_transformed(heap, points)
        one_point_off = np.frombuffer(heap, "<f4").copy()
        one_point_off[3] += 2**31 / 100
        assert not fft.is_transformed(one_point_off.tobytes(), points)


async def test_equal_blocks_do_not_show_in_dram(start_bear):
    shell, fft = await start_bear(), Fft()
    twins = [await spawn(shell, fft) for _ in range(2)]
    for process in twins:
        await shell.wake(process, 64 | FILL)
    await shell.finish()
    first, second = [(await shell.read(process, "heap"))[:256] for process in twins]
    assert first == second == fft.signal(64)[0].tobytes()

    # The two have the same code and heap, and their contexts are largely zeros.
    dram = await shell.machine.vm.read_memory(DRAM, twins[1].heap.stop - DRAM)
    blocks = [dram[at : at + 16] for at in range(0, len(dram), 16) if any(dram[at : at + 16])]
    assert len(set(blocks)) == len(blocks) > 300


# ARM instructions. A program starts with its heap's address in r2.
HEAP_TO_R1, STACK_TO_R2, READ, WAIT, SVC = (
    0xE1A01002,
    0xE24D2010,
    0xE3A00001,
    0xE3A00000,
    0xEF000000,
)
MISBEHAVIOUR = {
    "nothing": [HEAP_TO_R1, STACK_TO_R2, READ, SVC],
    "decrypts into DRAM": [HEAP_TO_R1, READ, SVC],
    "reads past its heap": [0xE2821010, STACK_TO_R2, READ, SVC],  # add r1, r2, #16
    "makes an unknown call": [HEAP_TO_R1, STACK_TO_R2, 0xE3A00009, SVC],  # mov r0, #9
    "moves its stack to DRAM": [0xE1A0D002],  # mov sp, r2
    "runs an undefined instruction": [0xE7F000F0],
}


async def test_process_that_misbehaves_is_killed_and_the_others_go_on(start_bear):
    shell, worker = await start_bear(), Worker()
    for instructions in MISBEHAVIOUR.values():
        code = struct.pack(f"<{len(instructions) + 2}I", *instructions, WAIT, SVC)
        await shell.wake(process := await shell.spawn(bytes(32) + code, 416, 16), 0)
        await shell.finish()
        assert not any(await stored(shell, process.heap))
    await shell.wake(await spawn(shell, worker), 100)
    *others, last = (await shell.finish()).accounts
    survivors = [name for name, each in zip(MISBEHAVIOUR, others, strict=True) if not each.killed]
    assert survivors == ["nothing"]
    assert last.result_sum == worker.digest(100)


async def test_jobs_go_on_in_the_background(start_bear):
    shell, worker = await start_bear(), Worker()
    for _ in range(2):
        await shell.wake(await spawn(shell, worker), 20_000)
    await shell.repeat(1)
    # Only the guest's own progress can change what a swapped-out process has in DRAM.
    before = await shell.machine.vm.read_memory(DRAM, 4096)
    for _ in range(10_000):
        if await shell.machine.vm.read_memory(DRAM, 4096) != before:
            break
    else:
        pytest.fail("nothing ran between commands")
    await shell.repeat(12)
    for account in (await shell.finish()).accounts:
        assert account.jobs_done > 1
        assert account.result_sum == account.jobs_done * worker.digest(20_000) % WORD


async def test_bad_command_is_refused_with_its_cause(start_bear):
    shell = await start_bear()
    for command, cause in {
        "": "no such command",
        "something-long 1": "no such command",
        "key " + "00" * 16: "a key already",
        "canary 0g": "not lower-case hex",
        "canary " + "00" * 2049: "too many",
        "wake 0": "number is missing",
        "wake 0 4294967296": "malformed",
        "wake 0 1": "no such process",
        "load 40 00": "no process awaits",
        "spawn 1 1 4096 416 0": "no room",
        "spawn 1 1 64 416 4294967280": "no room",
        "spawn 1 1 64 16 0": "no room",
        "repeat 1": "no process has work",
        "time 8": "whole blocks",
    }.items():
        with pytest.raises(GuestError, match=cause):
            await shell.machine.run(command)
    for _ in range(2):
        await spawn(shell, Worker(), dynamic=())
    with pytest.raises(GuestError, match="no room"):
        await spawn(shell, Worker(), dynamic=())
