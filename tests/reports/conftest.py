# SPDX-License-Identifier: MIT
"""Cells from the published real runs, which tests then regroup or damage."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from keytrace.cli import app

REFERENCE = Path(__file__).parents[2] / "reports/reference"


@pytest.fixture
def reference():
    return sorted(path.parent for path in REFERENCE.glob("*/results.json"))


@pytest.fixture
def cell(reference):
    """`cell("tresor/s3")` is a fresh copy as JSON, with all checkpoints turned to `verdict`."""

    def find(name, verdict=None, **fields):
        files = (json.loads((folder / "results.json").read_text()) for folder in reference)
        cells = (each for results in files for each in results["cells"])
        found = next(each for each in cells if f"{each['target']}/{each['state']}" == name)
        for each in [found, *found["checkpoints"]] if verdict else []:
            each["verdict"] = verdict
        found.pop("experiment", None)
        return found | {"scenario": "matrix"} | fields

    return find


@pytest.fixture
def folder(reference, tmp_path):
    """`folder(*cells)` writes them as one more result file."""
    base = json.loads((reference[0] / "results.json").read_text()) | {"planned": []}

    def write(*cells, **fields):
        out = tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"
        out.mkdir()
        (out / "results.json").write_text(json.dumps(base | {"cells": cells} | fields))
        return out

    return write


@pytest.fixture
def report():
    """The command, in this process."""
    return lambda *words: CliRunner().invoke(
        app, ["report", *map(str, words)], catch_exceptions=False
    )


@pytest.fixture
def hostile():
    """Active in one format or another."""
    return (
        "=1+1|<script>alert(1)</script><img src=//example.invalid/x> [a](b) *c* `d` "
        "\\input{x} $e$ 5% a_b & #1 ^^41 [red]]]> \x1b[2J\x00\u202e\n# f"
    )


@pytest.fixture
def hostile_folder(cell, folder, hostile):
    texts = dict.fromkeys(("scenario", "target", "state", "problem", "console", "command"), hostile)
    leaky = cell("generic-aes/normal", notes={hostile: hostile}, **texts)
    for seen in leaky["checkpoints"]:
        seen |= {"name": hostile, "reason": hostile}
        seen["findings"][0] |= dict.fromkeys(("where", "owner", "secret", "layer"), hostile)
    return folder(leaky)
