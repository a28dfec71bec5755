# SPDX-License-Identifier: MIT
"""A detector is one file, which the runner knows nothing of."""

import sys
from dataclasses import replace

import pytest

from keytrace.harness.build.firmware import build_target
from keytrace.harness.machine.qemu import Hardware
from keytrace.scenarios import detectors
from keytrace.scenarios.run.cell import TargetCell
from keytrace.scenarios.run.runner import run_cell
from keytrace.targets import find_target
from keytrace.targets.sdk import PC
from keytrace.targets.tresor.manifest import TresorTrial

pytestmark = pytest.mark.anyio

NEW_DETECTOR = """
from keytrace.harness.machine.evidence import Exhibit
from keytrace.model.observation import Conclusion, Observation
from keytrace.model.verdict import Grounds
from keytrace.scenarios.detectors import Detector

class Fussy(Detector):
    async def look(self, evidence, secrets):
        if evidence.checkpoint == "at-work":
            return Observation(Grounds(leaks=[f"{secrets[0].name} showed"]))
        if evidence.checkpoint == "careless":
            return Observation(Grounds(covered="looked, but forgot its canary"))

    async def finish(self, revive):
        return [Exhibit("careless", "logs"), Exhibit("unseen", "logs")]

    async def conclude(self, repeat):
        return Conclusion({"fussy": True})

DETECTOR = Fussy
"""


async def run(kernel, target, hardware):
    cell = TargetCell("test", target, "normal")
    return await run_cell(cell, cell.trial(), build_target(target, kernel), hardware)


async def test_new_detector_joins_by_existing_and_cannot_fail_open(kernel, tmp_path, monkeypatch):
    (tmp_path / "fussy.py").write_text(NEW_DETECTOR)
    monkeypatch.setattr(detectors, "__path__", [*detectors.__path__, str(tmp_path)])
    try:
        result = await run(kernel, find_target("none"), Hardware())
    finally:
        del sys.modules[f"{detectors.__name__}.fussy"]
    assert {seen.name: seen.verdict for seen in result.checkpoints} == {
        "at-rest": "clean",
        "at-work": "leak",
        "careless": "inconclusive",
        "unseen": "inconclusive",
    }
    assert result.checkpoints[0].controls["fussy"]
    assert result.checkpoints[1].reason == "volume showed"


@pytest.mark.parametrize("tours", [True, False])
async def test_guest_that_shows_no_code_is_rehearsed_in_one_that_does(kernel, tours):
    """An accelerator of another name stands in for KVM."""

    class Idle(TresorTrial):
        async def tour(self, machine):
            pass

    other = "tcg,thread=multi"
    platform = replace(PC, cpu_models={**PC.cpu_models, other: PC.cpu_models["tcg"]})
    target = replace(find_target("tresor"), platform=platform, trial=TresorTrial if tours else Idle)
    result = await run(kernel, target, Hardware(other))
    assert f"({other})" in result.machine
    assert result.verdict == ("clean" if tours else "inconclusive")
    assert tours or "never ran: cpukey_" in result.problem
