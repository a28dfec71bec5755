# SPDX-License-Identifier: MIT
"""The `dma` scenario's verdicts, and that its clean ones could have been otherwise."""

import asyncio

import pytest

from keytrace.harness.build.firmware import build_target
from keytrace.harness.dma import device
from keytrace.harness.dma.machine import CONFIGURATIONS
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.states import dma_iommu, dma_read
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells
from tests.sweeps import sweep

CPU_BOUND = {"tresor": 32, "loop-amnesia": 16, "ecc": 21}  # The bytes of key in the registers.
VERDICTS = {
    "generic-aes/dma-read": {"running": "leak", "key-page": "leak"},
    "aesni/dma-read": {"running": "leak", "key-page": "leak"},
    "generic-aes/dma-iommu": {"running": "clean"},
    **{f"{name}/dma-read": {"running": "clean"} for name in CPU_BOUND},
    **{f"{name}/dma-write": {"running": "leak", "woken": "clean"} for name in CPU_BOUND},
    **{f"{name}/dma-iommu": {"running": "clean"} for name in CPU_BOUND},
    "trevisor/dma-read": {"running": "clean"},
    "trevisor/dma-write": {"running": "clean", "woken": "clean"},
}
CELLS = {str(cell): cell for cell in select_cells(["dma"])}
# Each differs from a cell that CI runs only in its cipher, or is among TreVisor's own tests.
ALIKE = {
    "aesni/dma-read",
    *("loop-amnesia/dma-read", "loop-amnesia/dma-iommu"),
    *("ecc/dma-read", "ecc/dma-write", "ecc/dma-iommu"),
    *("trevisor/dma-read", "trevisor/dma-write"),
}


@pytest.fixture
def run(kernel):
    def run(cell, trial=None):
        trial = trial or cell.target.trial(None)
        return asyncio.run(
            run_cell(
                cell, trial, build_target(cell.target, kernel, cell.procedure.parts), Hardware()
            )
        )

    return run


@pytest.mark.parametrize("name", sweep(sorted({*VERDICTS, *CELLS}), in_ci={*CELLS} - ALIKE))
def test_dma_scenario_gives_its_verdicts(run, name):
    result = run(CELLS[name])
    assert result.problem is None
    assert {seen.name: seen.verdict for seen in result.checkpoints} == VERDICTS[name]
    assert result.as_expected
    running = result.checkpoints[0]
    if result.state == "dma-write" and result.target in CPU_BOUND:
        assert result.longest_match == CPU_BOUND[result.target]
    if result.state == "dma-iommu":
        assert running.measures["samples_refused"] > running.measures["samples_read"] == 0
        assert running.controls["canary_transferred"] and running.controls["fault_logged"]
    else:
        assert running.measures["samples_read"] > running.measures["samples_refused"] == 0


def test_iommu_that_passes_the_device_through_gives_a_leak(run, monkeypatch):
    monkeypatch.setattr(dma_iommu, "equip", CONFIGURATIONS["intel-passthrough"].equip)
    result = run(CELLS["tresor/dma-iommu"])
    assert (result.verdict, result.is_surprise, result.longest_match) == ("leak", True, 32)
    controls = result.checkpoints[0].controls
    assert not any(controls[name] for name in ("reads_refused", "writes_refused", "fault_logged"))


def test_dead_device_does_not_pass_for_an_iommu(run, monkeypatch):
    monkeypatch.setattr(device, "BUS_MASTER", 0)
    result = run(CELLS["generic-aes/dma-iommu"])
    assert result.verdict == "inconclusive"
    assert not result.checkpoints[0].controls["canary_transferred"]


def test_dump_is_not_judged_unless_the_device_can_read_ram(run, monkeypatch):
    monkeypatch.setattr(dma_read, "equip", CONFIGURATIONS["intel-strict"].equip)
    result = run(CELLS["generic-aes/dma-read"])
    assert (result.verdict, result.checkpoints) == ("inconclusive", [])
    assert "could not read" in result.problem


@pytest.mark.parametrize(
    ("registers", "cause"), [({}, "does not say in which"), ({"XMM7": 1}, "but not XMM7")]
)
def test_key_register_that_the_write_test_cannot_store_is_inconclusive(run, registers, cause):
    cell = CELLS["tresor/dma-write"]
    trial = cell.target.trial(None)
    trial.key_registers = lambda: registers
    result = run(cell, trial)
    assert result.verdict == "inconclusive"
    assert cause in result.problem
