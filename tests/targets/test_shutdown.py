# SPDX-License-Identifier: MIT
"""After power-off, reboot and halt no CPU has the key, and the state `shutdown` would see one."""

import pytest

from keytrace.errors import GuestError
from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.qemu import Hardware
from keytrace.harness.machine.shutdown import shut_down
from keytrace.scenarios.detectors.key_registers import holding_key
from keytrace.scenarios.run.cell import TargetCell
from keytrace.scenarios.run.runner import run_cell
from keytrace.scenarios.run.selection import select_cells
from keytrace.targets import find_target
from tests.sweeps import sweep
from tests.targets.patches import patched
from tests.targets.started import started

pytestmark = pytest.mark.anyio

CHECKPOINTS = ["after-poweroff", "after-reboot", "after-halt"]
UNWIPED = {
    "tresor": "one-cpu-wiped",
    "loop-amnesia": "one-cpu-wiped",
    "ecc": "one-cpu-wiped",
    "trevisor": "others-unwiped",
}


@pytest.fixture
def run(kernel):
    async def run(target, watch=False):
        cell = TargetCell("test", target, "shutdown", watch)
        result = await run_cell(
            cell,
            target.trial(None),
            build_target(cell.target, kernel, cell.procedure.parts),
            Hardware(),
        )
        assert result.problem is None
        return result

    return run


def verdicts(result):
    return {seen.name: seen.verdict for seen in result.checkpoints}


@pytest.mark.parametrize("name", sweep(UNWIPED, in_ci=["tresor", "trevisor"]))
async def test_every_cpu_is_wiped(run, name):
    result = await run(find_target(name))
    assert verdicts(result) == dict.fromkeys(CHECKPOINTS, "clean")
    held = [[bool(cpu) for cpu in reading.holding_key] for reading in result.registers]
    assert held == [[True, True], [False, False]] * 3


@pytest.mark.parametrize("name", sweep(UNWIPED, in_ci=["tresor"]))
async def test_cpu_that_is_not_wiped_is_a_leak(run, name):
    result = await run(patched(find_target(name), UNWIPED[name]))
    assert verdicts(result) == dict.fromkeys(CHECKPOINTS, "leak")
    for seen in result.checkpoints:
        traced = [found for found in seen.findings if found.secret]
        assert {found.kind for found in traced} == {"register"}
        assert len({found.where.partition(" of ")[2] for found in traced}) == 1


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "verdict"), [("aesni", "leak"), ("openssl-ecc", "leak"), ("none", "clean")]
)
async def test_stock_target_is_judged_by_its_ram(run, name, verdict):
    assert verdicts(await run(find_target(name))) == dict.fromkeys(CHECKPOINTS, verdict)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["loop-amnesia", "trevisor"])
async def test_shutdown_stores_no_key(run, name):
    found = verdicts(await run(find_target(name), watch=True))
    assert "stores" in found and set(found.values()) == {"clean"}


@pytest.mark.parametrize("name", sweep(UNWIPED, in_ci=["loop-amnesia"]))
async def test_halt_leaves_no_key_on_a_cpu_that_is_offline(kernel, name):
    target = find_target(name)
    trial = target.trial(None)
    async with started(kernel, target, trial, cpus=3) as guest:
        assert all(holding_key((await guest.collect_registers("before")).registers, trial))
        await guest.run("echo 0 > /sys/devices/system/cpu/cpu1/online")
        await trial.work(guest)
        await shut_down(guest, "halt")
        assert holding_key((await guest.collect_registers("after")).registers, trial) == [[]] * 3


async def test_guest_that_does_not_stop_as_asked_is_not_judged(boot_guest, monkeypatch):
    guest = await boot_guest()
    send = guest.agent.send
    for instead, complaint in (("false", "refused to shut down"), ("reboot -f", "guest-reset")):
        monkeypatch.setattr(guest.agent, "send", lambda _, instead=instead: send(instead))
        with pytest.raises(GuestError, match=complaint):
            await shut_down(guest, "poweroff")


def test_shutdown_is_not_in_the_default_matrix():
    assert "shutdown" not in {cell.state for cell in select_cells([])}
