# SPDX-License-Identifier: MIT
"""Bear under the harness: its verdicts, its controls, and the command line."""

import json
import os
import shutil
from dataclasses import replace
from functools import partial

import pytest

from keytrace.harness.build.firmware import build_target
from keytrace.harness.build.tools import all_tools
from keytrace.harness.machine.guest import boot
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.states import state_names
from keytrace.model.secret import Secret
from keytrace.scenarios.run.cell import TargetCell
from keytrace.scenarios.run.runner import run_cell
from keytrace.targets import find_target
from keytrace.targets.bear.manifest import CUBIEBOARD, FIRMWARE, TARGET
from keytrace.targets.bear.reference import Fft
from keytrace.targets.bear.trial import WORKERS, BearTrial
from tests.guest import judge

pytestmark = [pytest.mark.anyio, pytest.mark.guest]

SHORT = partial(BearTrial, points=256)


async def run(target, watch=False):
    cell = TargetCell("test", target, "normal", watch)
    return await run_cell(
        cell, target.trial(None), build_target(cell.target, None, cell.procedure.parts), Hardware()
    )


def leaked(checkpoint):
    return {found.secret for found in checkpoint.findings}


@pytest.mark.parametrize("points", [256, pytest.param(32768, marks=pytest.mark.exhaustive)])
async def test_nothing_reaches_dram_although_every_secret_is_on_the_chip(points):
    result = await run(replace(TARGET, trial=partial(BearTrial, points=points)), watch=True)
    assert result.verdict == "clean", result.model_dump_json()
    *dumps, stores = result.checkpoints
    assert [dump.name for dump in dumps] == ["at-rest", "at-work"]
    for dump in dumps:
        assert dump.bytes_scanned == 512 * 2**20
        assert dump.measures["secrets_found_on_chip"] == len(dump.secrets) == 22
    # Each of the FFT's passes stores both arrays.
    assert stores.measures["stores"] > 2 * points * (points.bit_length() - 1)


@pytest.mark.exhaustive
async def test_plain_stack_leaks_only_what_was_on_a_swapped_stack():
    result = await run(find_target("bear+plain-stack"), watch=True)
    assert result.as_expected
    stacks = {f"{name}-stack" for name in WORKERS[1:]}
    for checkpoint in result.checkpoints:
        assert stacks <= leaked(checkpoint)
        assert not any(
            name.endswith("key") or name.startswith("static") for name in leaked(checkpoint)
        )
    assert all("(process.c:" in found.where for found in result.checkpoints[-1].findings)


@pytest.mark.exhaustive
async def test_unprotected_leaks_code_stack_and_heap():
    result = await run(find_target("bear+unprotected"), watch=True)
    assert result.as_expected
    at_rest, _, stores = result.checkpoints
    everywhere = {"worker-1-code", "worker-1-stack", "worker-1-heap", "fft-machine-code"}
    assert everywhere | {"fft-output-heap"} <= leaked(at_rest)
    assert everywhere | {"fft-input-heap"} <= leaked(stores)


@pytest.mark.exhaustive
async def test_encrypting_in_place_shows_only_to_the_watcher(tmp_path):
    patch = tmp_path / "in-place.patch"
    patch.write_text(
        "--- a/cipher.c\n+++ b/cipher.c\n@@ -1,3 +1,5 @@\n \n"
        "-\ttransfer((uint32_t *)dram, chip, size, &tweak, false);\n"
        "+\tfor (uint32_t i = 0; i < size / 4; i++)\n"
        "+\t\t((volatile uint32_t *)dram)[i] = ((const uint32_t *)chip)[i];\n"
        "+\ttransfer((uint32_t *)dram, (uint32_t *)dram, size, &tweak, false);\n"
        " }\n"
    )
    firmware = replace(FIRMWARE, patches=(patch,))
    result = await run(replace(TARGET, parts=[firmware], trial=SHORT), watch=True)
    at_rest, _, stores = result.checkpoints
    assert (at_rest.verdict, stores.verdict) == ("clean", "leak")
    assert {"worker-1-stack", "static-heap", "fft-input-heap"} <= leaked(stores)
    assert not any(found.remains for found in stores.findings)


async def test_controls_notice_a_wrong_result_and_a_secret_that_the_guest_never_had():
    trial = SHORT(None)
    async with boot(build_target(TARGET, None), Hardware().on(CUBIEBOARD)) as guest:
        await guest.plant_canary()
        await trial.start(guest)
        await trial.work(guest)
        evidence = await guest.collect("dump", within=range(0x40000000, 0x40100000))
        assert judge(evidence, trial, guest.canary, "clean").verdict == "clean"
        assert trial.output_is_correct(guest)

        trial.secrets = [*trial.secrets, Secret("absent", os.urandom(32), "plaintext")]
        doubtful = judge(evidence, trial, guest.canary, "clean")
        assert doubtful.verdict == "inconclusive" and "every_secret_on_chip" in doubtful.reason

        trial.fft = Fft()
        await trial.work(guest)
        assert not trial.output_is_correct(guest)


@pytest.mark.exhaustive
def test_bear_needs_no_linux_and_keeps_the_users_key_to_itself(run_keytrace, tmp_path):
    key = os.urandom(24)
    (tmp_path / "key").write_text(key.hex())
    for name in {"as", "ld"} | {tool.name for tool in all_tools() if tool.group != "pc"}:
        if "/" not in name:
            (tmp_path / name).symlink_to(shutil.which(name))
    done = run_keytrace(
        *("run", "--target", "bear", "--key-file", "key", "--keep-evidence", "--out", "."),
        *("--kernel", "absent"),
        PATH=str(tmp_path),
        KEYTRACE_CACHE=str(tmp_path / "cache"),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not list(tmp_path.glob("cache/kernel-*"))
    evidence = json.loads((tmp_path / "results.json").read_text())["cells"][0]["evidence"]
    kept = {name.rpartition("/")[2]: tmp_path / name for name in evidence}
    assert {"at-rest.elf", "at-work.elf", "worker-1-stack.key"} <= set(kept)
    assert "key.key" not in kept
    assert run_keytrace("scan", kept["at-work.elf"], "--key-file", "key").returncode == 0
    shutil.rmtree(tmp_path / "evidence")


def test_states_that_bear_lacks_boot_nothing_and_decide_nothing(run_keytrace, tmp_path):
    lacking = [f"--state={name}" for name in state_names() if name != "normal"]
    for tool in all_tools():
        if tool.group == "all" and "/" not in tool.name:
            (tmp_path / tool.name).symlink_to(shutil.which(tool.name))
    done = run_keytrace("run", "--target", "bear", *lacking, "--out", ".", PATH=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("not-applicable") == len(lacking)


def test_bear_has_no_boot_disk(run_keytrace):
    done = run_keytrace("build", "bear", "--hardware", "stick")
    assert done.returncode == 2 and "bear runs only in QEMU" in done.stderr
