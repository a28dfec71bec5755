# SPDX-License-Identifier: MIT
"""Root gets every key that Linux itself holds. test_trevisor.py has the one that it does not."""

import pytest

from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.qemu import Hardware
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells
from tests.sweeps import sweep

KEY_BYTES = {"tresor": 32, "loop-amnesia": 16, "ecc": 21, "aesni": 32, "none": 0}


@pytest.mark.anyio
@pytest.mark.parametrize("name", sweep(KEY_BYTES, in_ci=["tresor", "loop-amnesia"]))
async def test_root_reads_the_whole_key(kernel, name):
    (cell,) = select_cells([], [name], ["root"])
    result = await run_cell(
        cell,
        cell.target.trial(None),
        build_target(cell.target, kernel, cell.procedure.parts),
        Hardware(),
    )
    assert result.problem is None and result.as_expected
    assert (result.longest_match if result.verdict == "leak" else 0) == KEY_BYTES[name]
