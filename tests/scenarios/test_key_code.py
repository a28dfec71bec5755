# SPDX-License-Identifier: MIT
"""A cell runs all of a target's key-handling code, and finds the key as its registers hold it."""

import os
from dataclasses import replace

import pytest

from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.qemu import Hardware
from keytrace.model.secret import Secret
from keytrace.scenarios.run.cell import TargetCell
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells
from keytrace.targets import find_target
from keytrace.targets.ecc import k163
from keytrace.targets.loop_amnesia.manifest import AmnesiaTrial
from keytrace.targets.sdk.parts import CPUKEY
from keytrace.targets.tresor.manifest import TresorTrial
from tests.targets.breaking import broken

pytestmark = pytest.mark.anyio


@pytest.fixture
def run(kernel):
    async def run(target, state="normal", **options):
        cell = TargetCell("test", target, state, **options)
        return await run_cell(
            cell, cell.trial(), build_target(cell.target, kernel, cell.procedure.parts), Hardware()
        )

    return run


async def test_spills_on_the_rarest_paths_are_all_found(run, tmp_path):
    short_keys = (
        ".if \\bits != 256\nvmovdqu %xmm0, spill\\bits(%rip)\n.lcomm spill\\bits, 16\n.endif\n"
    )
    stealing = (
        "test %r8d, %r8d\njz 9f\nvmovq %xmm1, stolen\\direction(%rip)\n"
        ".lcomm stolen\\direction, 8\n9:\n"
    )
    rejected = """
        if (error == -EKEYREJECTED)
            asm volatile("mov %%dr1, %%rax; mov %%rax, held(%%rip); .lcomm held, 8" ::: "rax");
    """
    target = broken(
        find_target("tresor"),
        tmp_path,
        (CPUKEY / "aes-cbc.S", ".macro cbc_decrypt bits, rounds\n", short_keys),
        (CPUKEY / "aes-xts.S", ".macro xts direction\n", stealing),
        (CPUKEY / "holder.c", "error = cpukey_stage(source, &identity);\n", rejected),
    )
    key = os.urandom(32)
    result = await run(target, key=Secret("mine", key, "aes"))
    found = [each for each in result.checkpoints[0].findings if each.secret]
    assert {each.secret for each in found} == {"volume", "aes-128", "aes-192"}
    assert sum(each.length for each in found if each.secret == "volume") >= 3 * 8


async def test_key_code_that_never_runs_makes_the_cell_inconclusive(run, tmp_path):
    never = "cmp $12345, %edx\njne 9f\nvmovdqu %xmm0, (%rdi)\n9:\n"
    edit = CPUKEY / "aes-xts.S", "SYM_FUNC_START(cpukey_aes128_xts_decrypt)\n", never
    result = await run(broken(find_target("tresor"), tmp_path, edit))
    assert result.verdict == "inconclusive"
    assert result.problem.startswith(
        "code that handles a key never ran: cpukey_aes128_xts_decrypt+"
    )


async def test_work_without_the_tour_is_not_enough(run):
    class Idle(TresorTrial):
        async def tour(self, machine):
            pass

    result = await run(replace(find_target("tresor"), trial=Idle))
    assert not result.checkpoints[0].controls["every_routine_reached"]
    for routine in ("aes128_cbc_encrypt", "aes192_cbc_decrypt", "aes128_xts_encrypt", "derive"):
        assert f"cpukey_{routine}+" in result.problem


def test_matrix_gives_trevisor_each_of_its_ciphers():
    volumes = [cell.trial().volume for cell in select_cells(targets=["trevisor"])]
    used = {(volume.mode, len(volume.key)) for volume in volumes}
    assert used == {("cbc", 16), ("cbc", 24), ("cbc", 32), ("xts", 32)}


def test_ecc_multiplies_a_new_peers_point_in_each_trial():
    peers = {find_target("ecc").trial(None).peer for _ in range(2)}
    assert len(peers - {k163.GENERATOR}) == 2


async def test_saved_key_msrs_are_a_leak_in_any_order_and_spacing(run, tmp_path):
    saving = """
        for (int i = 0; i < 8; i++) {
            static volatile u32 saved[8][9];

            saved[i * 3 % 8][1] = __rdmsr(0x208 + i);
        }
    """
    edit = CPUKEY / "holder.c", "static int last_cpu_sleeping(SYSCORE_ARGUMENT)\n{\n", saving
    asleep = (await run(broken(find_target("loop-amnesia"), tmp_path, edit), "s3")).checkpoints[0]
    assert (asleep.name, asleep.verdict) == ("asleep", "leak")
    assert {(found.secret, found.form) for found in asleep.findings if found.secret} == {
        ("master-1", "as its registers hold it")
    }


async def test_key_registers_that_cannot_be_read_make_the_cell_inconclusive(run):
    class InCounters(AmnesiaTrial):
        def key_registers(self):
            return {}

    result = await run(replace(find_target("loop-amnesia"), trial=InCounters))
    assert result.verdict == "inconclusive"
    assert result.checkpoints[0].controls["key_in_registers"] is False
