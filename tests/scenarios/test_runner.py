# SPDX-License-Identifier: MIT
"""The runner, on real guests that misbehave. None of them may come out clean."""

import os
from dataclasses import replace

import pytest

from keytrace.harness.build.initramfs import build_system
from keytrace.harness.machine.qemu import Hardware
from keytrace.scenarios.run.cell import TargetCell
from keytrace.scenarios.run.runner import run_cell
from keytrace.targets.tresor.manifest import TARGET, TresorTrial

pytestmark = pytest.mark.anyio


@pytest.fixture
def run(kernel):
    async def run(trial, state="normal", target=TARGET, **hardware):
        system = build_system(kernel, target.parts)
        return await run_cell(
            TargetCell("test", target, state), trial, system, Hardware(**hardware)
        )

    return run


class Sabotaged(TresorTrial):
    """Runs one more command after each piece of work."""

    def __init__(self, command):
        super().__init__(None)
        self.command = command

    async def work(self, machine):
        await super().work(machine)
        await machine.run(self.command)


@pytest.mark.parametrize(
    ("state", "command", "cause"),
    [
        ("normal", "echo c > /proc/sysrq-trigger", "Kernel panic - not syncing: sysrq"),
        ("normal", "poweroff -f", "the guest stopped: guest-shutdown"),
        ("normal", "echo broken; false", "failed with status 1: broken"),
        ("normal", "rm /bin/exercise", "exercise: not found"),
        ("normal", "echo x | dd of=/dev/vdb seek=999 conv=fsync", "output differs"),
        ("s3", "mount -o remount,ro /sys", "refused to sleep"),
        ("s4", "echo reboot > /sys/power/disk", "the guest stopped: guest-reset"),
    ],
)
async def test_failing_guest_is_inconclusive_with_the_cause(run, state, command, cause):
    result = await run(Sabotaged(command), state)
    assert (result.verdict, result.as_expected) == ("inconclusive", False)
    assert cause in result.problem
    assert "clean" not in [checkpoint.verdict for checkpoint in result.checkpoints]


async def test_guest_that_does_not_swap_is_inconclusive(run):
    idle = "rm /bin/squeeze; echo '#!/bin/sh' > /bin/squeeze; chmod +x /bin/squeeze"
    result = await run(Sabotaged(idle), "swap")
    assert (result.verdict, result.problem) == ("inconclusive", "no page was swapped out")


async def test_hung_guest_is_inconclusive(run):
    class Hangs(TresorTrial):
        async def work(self, machine):
            machine.vm.qemu.hardware = replace(machine.vm.qemu.hardware, timeout=1)
            await machine.run("sleep 999")

    result = await run(Hangs(None))
    assert result.verdict == "inconclusive"
    assert result.problem == "the guest hung for 1 s (while running `sleep 999`)"


async def test_dump_without_the_canary_is_inconclusive(run):
    result = await run(Sabotaged("dd if=/dev/zero of=/canary count=1 conv=notrunc"), "swap")
    assert result.verdict == "inconclusive"
    assert result.checkpoints[-1].controls["canary"] is False


async def test_target_that_uses_another_key_is_inconclusive(run):
    class OtherKey(TresorTrial):
        async def enter_again(self, machine):
            with machine.keys.offering(os.urandom(32)):
                await machine.run("cpukey channel")

    result = await run(OtherKey(None))
    assert result.verdict == "inconclusive"
    controls = result.checkpoints[0].controls
    assert (controls["output_correct"], controls["key_in_registers"]) == (False, False)


async def test_one_word_of_the_key_in_ram_is_a_leak_even_if_the_guest_then_fails(run):
    trial = Sabotaged("")
    word = "".join(f"\\{byte:03o}" for byte in trial.volume.key[16:24])
    trial.command = f"printf '{word}' > /spilled; rm /bin/exercise"
    result = await run(trial)
    assert (result.verdict, result.is_surprise, result.aeskeyfind) == ("leak", True, False)
    assert result.longest_match >= 8


async def test_key_left_in_registers_during_sleep_is_a_leak(run, tmp_path):
    patch = tmp_path / "no-wipe.patch"
    patch.write_text(
        "--- a/holder.c\n+++ b/holder.c\n@@ -1,3 +1,3 @@\n"
        " \t */\n-\tif (snapshot_is_next)\n+\tif (true)\n \t\tcpumask_clear(&keyed);\n"
    )
    module, *others = TARGET.parts
    target = replace(TARGET, parts=[replace(module, patches=(patch,)), *others])
    result = await run(TresorTrial(None), "s3", target)
    asleep, awake, _ = result.checkpoints
    assert (asleep.verdict, awake.verdict) == ("leak", "clean")
    assert [(found.kind, found.where) for found in asleep.findings] == [
        ("register", f"DR{n} of CPU 0") for n in range(4)
    ]
