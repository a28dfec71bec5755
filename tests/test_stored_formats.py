# SPDX-License-Identifier: MIT
"""What the release 0.1.0 stored opens whole. Key and capture records have tests of their own."""

import json
import lzma
from pathlib import Path

import pytest

from keytrace.scenarios.run.selection import select_cells
from keytrace.scenarios.store import ResultsFolder

STORED = Path(__file__).parent / "samples/0.1.0"


@pytest.mark.parametrize("scenario", ["matrix", "faults", "threat-model", "dma"])
def test_results_lose_nothing_and_gain_their_experiment(tmp_path, scenario):
    text = lzma.decompress((STORED / f"{scenario}.json.xz").read_bytes())
    (tmp_path / "results.json").write_bytes(text)
    folder = ResultsFolder(tmp_path)
    folder.save(folder.load())
    saved = json.loads((tmp_path / "results.json").read_text())
    for cell in saved["cells"]:
        assert cell.pop("experiment") == {
            "source": scenario,
            "target": cell["target"],
            "options": [],
        }
    assert saved == json.loads(text)


@pytest.mark.parametrize(
    ("scenario", "cells"),
    [("luks-suspend", 1), ("hibernate-encrypted", 1), ("faults", 16), ("dma", 14)],
)
def test_scenario_file_gives_its_cells(scenario, cells):
    assert len(select_cells([str(STORED / f"{scenario}.toml")])) == cells
