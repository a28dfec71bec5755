# SPDX-License-Identifier: MIT
"""The notebooks run, on the public API alone, and show what they promise."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import keytrace
from tests.sweeps import sweep

FOLDER = Path(__file__).parents[2] / "notebooks"
SHOWS = {
    "1-table-4": {"text/html"},
    "2-chance": {"image/png"},
    "3-watcher": {"text/html", "image/png"},
    "4-decay": {"image/png"},
}
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))


# Table 4 boots six of the matrix's guests again, and the last one is a sweep of decay rates.
@pytest.mark.parametrize("name", sweep(NAMES, in_ci={*NAMES} - {"1-table-4", "4-decay"}))
def test_notebook_runs_and_shows_its_results(kernel, name, monkeypatch, tmp_path):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    used = re.findall(r"\bkeytrace\.(\w+)", "\n".join(cell.source for cell in cells))
    assert used and set(used) <= set(keytrace.__all__)

    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    NotebookClient(notebook, startup_timeout=300, timeout=900).execute(cwd=str(FOLDER))
    shown = {kind for cell in cells for output in cell.outputs for kind in output.get("data", ())}
    assert SHOWS[name] <= shown
