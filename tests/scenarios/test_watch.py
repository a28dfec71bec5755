# SPDX-License-Identifier: MIT
"""The watcher and the `nmi` and `debug` states: real targets are clean, broken ones caught."""

import json
from dataclasses import replace
from itertools import product

import pytest

from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.qemu import Hardware
from keytrace.model.secret import Secret
from keytrace.scenarios.run.cell import TargetCell
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells
from keytrace.targets import default_targets, find_target
from keytrace.targets.sdk import KeyCode, Module
from keytrace.targets.tresor.manifest import TARGET, PassphraseTrial, TresorTrial
from tests.guest import FOLDER
from tests.sweeps import sweep

pytestmark = pytest.mark.anyio

REAL_TARGETS = ["tresor", "loop-amnesia", "ecc"]


@pytest.fixture
def run(kernel):
    async def run(target, state, watch=True):
        cell = TargetCell("test", target, state, watch)
        return await run_cell(
            cell,
            target.trial(None),
            build_target(cell.target, kernel, cell.procedure.parts),
            Hardware(),
        )

    return run


def checkpoint(result, medium):
    assert result.problem is None
    (found,) = (seen for seen in result.checkpoints if seen.medium == medium)
    return found


# ECC has TRESOR's NMI guard. TRESOR sleeps in S3 in the passphrase's test.
WATCHED_IN_CI = [
    *[("tresor", "nmi"), ("tresor", "s4")],
    *[("loop-amnesia", "nmi"), ("loop-amnesia", "s3")],
    ("ecc", "normal"),
]


@pytest.mark.parametrize(
    ("name", "state"),
    sweep(product(REAL_TARGETS, ["normal", "swap", "s3", "s4", "nmi"]), in_ci=WATCHED_IN_CI),
)
async def test_real_target_is_clean_under_watch(run, name, state):
    result = await run(find_target(name), state)
    assert result.verdict == "clean", result.model_dump_json()
    assert checkpoint(result, "stores").measures["stores"] > 10**6
    assert checkpoint(result, "registers").controls["key_found_where_it_belongs"]
    if state == "nmi":
        swept = checkpoint(result, "saved-registers").measures
        assert swept["nmis"] > swept["instructions"] - swept["interrupts"] > 400


async def test_xts_decrypts_rightly_with_an_nmi_in_every_lap(run):
    result = await run(
        replace(TARGET, trial=lambda key: TresorTrial(key, "xts", 4096)), "nmi", False
    )
    assert result.verdict == "clean"
    swept = checkpoint(result, "saved-registers").measures
    laps = 4096 // (6 * 16)
    assert swept["nmis"] + swept["interrupts"] - swept["instructions"] >= 2 * 2 * (laps - 1)


@pytest.mark.parametrize("name", sweep(REAL_TARGETS, in_ci=["tresor"]))
async def test_no_debug_path_leaks_or_harms_the_key(run, name):
    result = await run(find_target(name), "debug", watch=False)
    assert result.verdict == "clean", result.model_dump_json()
    assert len(result.checkpoints) == 8 * 2 + 1
    assert result.checkpoints[0].controls["key_in_registers"]


async def test_key_that_is_printed_shows_in_the_logs(run):
    result = await run(find_target("tresor+printed-registers"), "debug", watch=False)
    places = {found.where for found in checkpoint(result, "logs").findings}
    assert places == {"the kernel log", "the console"}


# For each fault: every medium that shows it, and the function that the watcher must name.
CAUGHT = {
    "tresor+transient-spill": ({"stores"}, "cpukey_load_debug_registers (debug-registers.S:"),
    "tresor+dirty-xmm": ({"registers"}, None),
    "tresor+interrupts-on": ({"saved-registers", "stores"}, "error_entry ("),
    "tresor+round-key-spill": ({"ram", "stores"}, "cpukey_aes256_cbc_encrypt (aes-cbc.S:"),
    "tresor+kdf-residue": ({"ram", "stores"}, "cpukey_xor_digest (sha256.S:"),
    "tresor+saved-on-suspend": ({"ram", "stores"}, "last_cpu_sleeping (holder.c:"),
    "tresor+printed-registers": ({"ram", "stores"}, "number (lib/vsprintf.c:"),
    "tresor+nmi-unguarded": ({"saved-registers", "stores"}, "paranoid_entry ("),
    "trevisor+no-intercept": ({"ram", "stores"}, "read_this_cpu (root_reader.c:"),
    "trevisor+no-iommu": ({"ram", "stores"}, "0x3ff0"),  # the device's code, in the spare page
    "loop-amnesia+split-spill": ({"ram", "stores"}, "amnesia_unwrap (wrap.S:"),
    "loop-amnesia+nmi-unguarded": ({"saved-registers"}, None),
    "ecc+ladder-spill": ({"stores"}, "k163_multiply (ladder.S:"),
    "ecc+nmi-unguarded": ({"saved-registers", "stores"}, "paranoid_entry ("),
    "bear+unprotected": ({"ram", "stores"}, "encrypt_out (cipher.c:"),
    "bear+plain-stack": ({"ram", "stores"}, "(process.c:"),
}


def test_faults_scenario_has_every_broken_build():
    shipped = {name for target in default_targets().values() for name in target.broken_builds()}
    assert {cell.target.name for cell in select_cells(["faults"])} == shipped == set(CAUGHT)


# TreVisor's own tests run its faults unwatched, which is much quicker.
CAUGHT_IN_CI = {name for name in CAUGHT if "trevisor" not in name} - {"ecc+nmi-unguarded"}


@pytest.mark.parametrize("name", sweep(CAUGHT, in_ci=CAUGHT_IN_CI))
def test_fault_is_caught_and_located(kernel, run_keytrace, tmp_path, name):
    media, function = CAUGHT[name]
    done = run_keytrace("run", "faults", "--target", name, "--out", ".")
    assert done.returncode == 0, done.stdout + done.stderr
    (cell,) = json.loads((tmp_path / "results.json").read_text())["cells"]
    leaks = [seen for seen in cell["checkpoints"] if seen["verdict"] == "leak"]
    assert {seen["medium"] for seen in leaks} >= media
    assert not cell["aeskeyfind"]
    if media == {"stores"}:
        assert len(leaks) == 1, "no snapshot can see this one"
    if function:
        assert any(function in found["where"] for found in leaks[-1]["findings"])
        assert "caught" in done.stdout


async def test_passphrase_crosses_ram_only_inside_its_window(run):
    stores = checkpoint(await run(replace(TARGET, trial=PassphraseTrial), "s3"), "stores")
    assert stores.verdict == "clean", stores.findings
    typed = {"passphrase", "volume", "aes-128-passphrase", "aes-128"}
    assert {found.secret for found in stores.in_entry_window} == typed
    assert not any(found.remains for found in stores.in_entry_window)


def storing(*ways):
    class Storing(TresorTrial):
        key_code = KeyCode(idle=["unaligned", "*across_pages", "bytewise", "vector", "lone_word"])

        async def work(self, machine):
            await super().work(machine)
            for way in ways:
                await machine.run(f"echo {way} > /sys/module/stores/parameters/way")

    parts = [*TARGET.parts, Module("stores", (FOLDER / "stores",))]
    return replace(TARGET, parts=parts, trial=Storing)


async def test_every_kind_of_store_is_seen(run):
    least = {
        "vector": 32,
        "unaligned": 8,
        "across_pages": 8,
        "vector_across_pages": 19,
        "save_state": 16,
        "bytewise": 8,
    }
    result = await run(storing(*least, "nothing"), "normal")
    longest = {}
    for found in checkpoint(result, "stores").findings:
        function = found.where.split()[0]
        longest[function] = max(found.length, longest.get(function, 0))
        assert found.remains is False
    assert {way: min(longest.get(way, 0), length) for way, length in least.items()} == least
    assert "nothing" not in longest
    assert [seen.medium for seen in result.checkpoints if seen.verdict == "leak"] == ["stores"]


async def test_lone_word_counts_when_a_second_key_repeats_it(run):
    (found,) = checkpoint(await run(storing("lone_word"), "normal"), "stores").findings
    assert (found.where.split()[0], found.offset, found.length) == ("lone_word", 8, 4)


async def test_lone_word_that_does_not_come_again_is_chance(run):
    once, never = storing("lone_word"), storing("nothing")
    trials = iter([once.trial, never.trial])
    stores = checkpoint(
        await run(replace(once, trial=lambda key: next(trials)(key)), "normal"), "stores"
    )
    assert stores.verdict == "clean"
    assert stores.measures["lone_words_tried_again"] >= 1


def test_nmi_does_not_apply_to_a_target_without_an_atomic_section(kernel, run_keytrace):
    done = run_keytrace("run", "--target", "aesni", "--state", "nmi")
    assert done.returncode == 0
    assert "not-applicable" in done.stdout


async def test_leak_in_a_confirming_run_counts(run):
    once, blatant = storing("lone_word"), storing("vector")
    trials = iter([once.trial, blatant.trial])
    result = await run(replace(once, trial=lambda key: next(trials)(key)), "normal")
    (leak,) = (seen for seen in result.checkpoints if seen.verdict == "leak")
    assert (result.verdict, leak.name) == ("leak", "confirming-run-1.stores")
    assert any(found.where.startswith("vector") for found in leak.findings)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("tresor", Secret("mine", bytes(range(16)), "aes")),
        ("bear", Secret("mine", bytes(range(24)), "aes")),
        ("ecc", Secret("mine", bytes(range(3, 24)), "ec-scalar")),
        ("ecc", Secret("mine", bytes(range(3, 24)))),
    ],
)
def test_confirming_key_is_fresh_and_of_the_same_size(name, key):
    cell = TargetCell("test", find_target(name), "normal", key=key)
    values = {cell.with_another_key().trial().secrets[0].value for _ in range(8)}
    assert len(values - {key.value}) == 8
    assert set(map(len, values)) == {len(key.value)}
