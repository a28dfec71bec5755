# SPDX-License-Identifier: MIT
"""Guests with RAM on both sides of the PCI hole, and with four CPUs, in each default state."""

import pytest

from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.qemu import Hardware
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells

pytestmark = [pytest.mark.anyio, pytest.mark.exhaustive]

STATES = ["normal", "swap", "s3", "s4"]
GIB = 2**30
# QEMU's q35 keeps 2 GiB below the hole once a guest has 2.75 GiB or more.
HIGH_RAM = range(4 * GIB, 6 * GIB)
LARGE = Hardware(memory_mib=4096, timeout=900)


async def perform(kernel, target, state, hardware):
    (cell,) = select_cells((), [target], [state])
    result = await run_cell(
        cell,
        cell.target.trial(None),
        build_target(cell.target, kernel, cell.procedure.parts),
        hardware,
    )
    assert result.as_expected, result.problem
    return result


@pytest.mark.parametrize("state", STATES)
async def test_key_above_4_gib_is_found_where_the_kernel_has_it(kernel, state):
    result = await perform(kernel, "generic-aes", state, LARGE)
    for seen in result.checkpoints:
        if seen.medium != "swap":
            layer = "hibernation" if seen.medium == "hibernation" else ""
            # Only at its right address would the kernel's structures put it in dm-crypt's slab.
            in_slab = [f for f in seen.findings if f.layer == layer and "kmalloc" in str(f.owner)]
            assert any(finding.address in HIGH_RAM for finding in in_slab), seen.name
        assert seen.medium != "ram" or seen.bytes_scanned >= 4 * GIB


@pytest.mark.parametrize("state", STATES)
async def test_tresor_is_clean_in_4_gib(kernel, state):
    assert (await perform(kernel, "tresor", state, LARGE)).verdict == "clean"


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("target", ["generic-aes", "tresor", "loop-amnesia", "ecc"])
async def test_verdicts_hold_on_four_cpus(kernel, target, state):
    result = await perform(kernel, target, state, Hardware(cpus=4))
    assert result.verdict == ("leak" if target == "generic-aes" else "clean")
    assert {len(each.holding_key) for each in result.registers} == (
        set() if target == "generic-aes" else {4}
    )
