# SPDX-License-Identifier: MIT
"""Scenario files, results.json and capture records are read, or refused with a message."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from keytrace.errors import KeytraceError
from keytrace.harness.capture.record import Canaries, CaptureRecord
from keytrace.scenarios.run.selection import select_cells
from keytrace.scenarios.spec.files import find_scenario, load_scenario
from keytrace.scenarios.store import ResultsFolder
from keytrace.scenarios.store.loading import read_results
from tests.fuzz.mutations import garble, mistype, replace_value

OWN_STEPS = """
states = ["steps", "s4"]
files = ["key.hex"]
environment = {NAME = "value"}
memory_mib = 256
modules = ["loop"]
work = "true"
secrets = {fresh = {kind = "aes", length = 16}, stored = {file = "key.hex"}}
disks = [{size_mib = 1}, {image = "key.hex"}]
swap = {device = "/dev/vda", unlock = {run = "true"}}
expect.s4.disk = "leak"
[[steps]]
run = ["cat", "/secret/stored"]
stdin = "fresh"
pipes = ["stored"]
[[steps]]
checkpoint = "end"
expect = "clean"
medium = "disk"
disk = 1
secrets = ["fresh"]
"""
RECORD = {
    "format_version": 1,
    "kernel": "6.12.0",
    "kernel_build": "#1 SMP",
    "time": "2025-01-01T00:00:00Z",
    "sha256": "ab" * 32,
    "size": 8224,
    "ranges": [{"address": 4096, "size": 8192}],
    "skipped": [{"address": 0, "size": 4096}],
}
RESULTS = Path(__file__).parents[2] / "reports" / "reference" / "dma" / "results.json"


def as_toml(value, top=True):
    if isinstance(value, dict):
        pairs = [f"{json.dumps(key)} = {as_toml(each, False)}" for key, each in value.items()]
        return "\n".join(pairs) if top else "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(as_toml(each, False) for each in value) + "]"
    return json.dumps(value).replace("Infinity", "inf")


def damaged(generator, text, parse=json.loads, write=json.dumps):
    match generator.randrange(4):
        case 0:
            return garble(generator, text.encode(), [range(len(text))])
        case 1:
            return mistype(generator, text).encode()
    return write(replace_value(generator, parse(text))).encode()


def attempt(read, *arguments):
    try:
        return read(*arguments)
    except KeytraceError:
        return None


def leaves(folder, scenario):
    """Selecting a cell opens its files, and a test is to open none but its own."""
    named = [disk.image for disk in scenario.disks] + [s.file for s in scenario.secrets.values()]
    paths = [folder / name for name in (*named, *scenario.files, *scenario.programs) if name]
    return not all(Path(os.path.normpath(path)).is_relative_to(folder) for path in paths)


@pytest.mark.parametrize("name", ["own", "faults", "table4"])
def test_damaged_scenario_is_refused_or_has_cells(fuzz, tmp_path, name):
    text = OWN_STEPS if name == "own" else find_scenario(name).read_text()
    (tmp_path / "key.hex").write_text("5a" * 32)
    (path := tmp_path / "mine.toml").write_text(text)
    assert select_cells([str(path)])

    def check(generator):
        path.write_bytes(damaged(generator, text, tomllib.loads, as_toml))
        if (scenario := attempt(load_scenario, str(path))) and leaves(tmp_path, scenario):
            return "read"
        cells = attempt(select_cells, [str(path)])
        assert cells != [], "a run of no cells would pass"
        return "read" if cells else "refused"

    assert set(fuzz(check, cases=150 if name == "own" else 40)) == {"read", "refused"}


def test_damaged_results_turn_no_leak_into_clean(fuzz, tmp_path):
    stored = json.loads(RESULTS.read_text())
    stored["cells"] = [next(cell for cell in stored["cells"] if cell["verdict"] == "leak")]
    text, path = json.dumps(stored, indent=1), tmp_path / "results.json"

    def check(generator):
        path.write_bytes(damaged(generator, text))
        results = attempt(read_results, path)
        assert not results or all(cell.verdict != "clean" for cell in results.cells)
        # `import` adds to what it loads, and saves that.
        if added_to := attempt(ResultsFolder(tmp_path).load):
            ResultsFolder(tmp_path).save(added_to)
            again = attempt(read_results, path)
            assert not again or all(cell.verdict != "clean" for cell in again.cells)
        return "read" if results else "refused"

    assert set(fuzz(check, cases=100)) == {"read", "refused"}


def test_damaged_capture_record_is_read_or_refused(fuzz):
    def check(generator):
        record = attempt(CaptureRecord.parse, damaged(generator, json.dumps(RECORD)), "record")
        canaries = mistype(generator, f"keytrace-canaries 1 500 {'5a' * 16}\n")
        attempt(Canaries.parse, canaries, "canaries")
        return record.time.isoformat() and "read" if record else "refused"

    assert set(fuzz(check, cases=200)) == {"read", "refused"}
