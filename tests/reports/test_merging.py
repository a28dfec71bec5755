# SPDX-License-Identifier: MIT
"""Loading, merging and comparing results. No gap may read as a pass."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from keytrace import KeytraceError, load_report


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is cut short"),
        (lambda text: "", "is cut short"),
        (lambda text: text.replace('"ram"', r'"\ud800"'), "cut short or damaged"),
        (lambda text: " " * 99 + "[1]", "not a keytrace result file"),
        (lambda text: "EMiL\x01", "not a keytrace result file"),
        (lambda text: '{"format_version": 1, "images": []}', "not a keytrace result file"),
        (lambda text: '{"format_version": 2}', "format_version 2, which is newer"),
        (lambda text: text.replace('"leak"', '"fine"'), "damaged at 'cells.0.checkpoints.0"),
        (lambda text: text.replace('"1/1"', '"1/0"'), "damaged at 'shard'"),
        (
            lambda text: text.replace('"leak", "as_expected"', '"clean", "as_expected"'),
            "was edited",
        ),
        (lambda text: text.replace('"canary": true', '"canary": false'), "without its controls"),
    ],
)
def test_bad_file_is_named_with_its_fault(cell, folder, damage, message):
    path = folder(cell("generic-aes/normal"), cell("tresor/s3")) / "results.json"
    path.write_text(damage(path.read_text()))
    with pytest.raises(KeytraceError, match=message) as raised:
        load_report(path.parent)
    assert str(path) in str(raised.value)


def test_folder_without_cells_is_an_error(folder, tmp_path):
    for place, message in {folder(): "no cells", tmp_path: r"mean .*/\*", "x": "exist"}.items():
        with pytest.raises(KeytraceError, match=message):
            load_report(place)


def test_missing_shard_shows_in_every_format_and_fails(cell, folder, report):
    cells = [cell(f"tresor/{state}") for state in ("normal", "swap", "s3", "s4")]
    first, second = (folder(*cells[n::2], shard=f"{n + 1}/2", planned=cells) for n in (0, 1))
    whole = report(second, first, "--strict", "--format", "csv")
    assert whole.exit_code == 0
    states = [line.split('","')[1] for line in whole.stdout.splitlines()[1:]]
    assert states == ["normal", "swap", "s3", "s4"]

    for format in ("terminal", "md", "csv", "latex", "html", "junit"):
        assert report(first, "--format", format).exit_code == 3
    rows = [line.split() for line in report(first).stdout.splitlines()]
    assert ["tresor", "s4", "-", "-", "-", "-", "missing", "-"] in rows
    assert "tresor/swap is missing: shard 2/2" in report(first).stdout
    suites = ElementTree.fromstring(report(first, "--format", "junit").stdout)
    assert (suites.get("tests"), suites.get("errors")) == ("4", "2")


def test_run_on_one_kernel_does_not_fill_a_missing_shard_of_another(cell, folder, report):
    def shards(kernel):
        cells = [cell("tresor/normal"), cell("tresor/s3")]
        for each in cells:
            each["command"] += f" --kernel={kernel}"
        return [folder(cells[n], shard=f"{n + 1}/2", planned=cells) for n in (0, 1)]

    old, new = shards("old.deb"), shards("new.deb")
    assert report(*old, *new, "--strict").exit_code == 0
    done = report(*old, new[0])
    assert done.exit_code == 3
    assert "tresor/s3 is missing: shard 2/2 --kernel=new.deb" in done.stdout


@pytest.mark.parametrize(
    ("other", "merged", "status"), [("inconclusive", "clean", 0), ("leak", "leak", 1)]
)
def test_rerun_settles_doubt_but_not_a_leak(cell, folder, report, other, merged, status):
    runs = [folder(cell("tresor/s3", other)), folder(cell("tresor/s3"))]
    for order in (runs, runs[::-1]):
        assert [entry.verdict for entry in load_report(*order).entries] == [merged]
        assert report(*order, "--strict").exit_code == status
    assert f"tresor/s3 ran 2 times: {other}, clean" in report(*runs).stdout


@pytest.mark.parametrize("unlike", [{"hardware": True}, {"watched": True}, {"command": "other"}])
def test_another_experiment_is_no_rerun(cell, folder, report, unlike):
    runs = folder(cell("tresor/s3", "inconclusive", **unlike)), folder(cell("tresor/s3"))
    assert [entry.verdict for entry in load_report(*runs).entries] == ["inconclusive", "clean"]
    assert report(*runs, "--strict").exit_code == 3
    earlier = folder(cell("tresor/s3", **unlike)), runs[1]
    assert report(*runs, *(f"--baseline={each}" for each in earlier)).exit_code == 3


@pytest.mark.parametrize(
    ("name", "before", "after", "status"),
    [
        ("tresor/s3", "clean", "leak", 1),
        ("generic-aes/normal", "leak", "clean", 1),
        ("tresor/s3", "clean", "inconclusive", 3),
        ("tresor/s3", "clean", "absent", 3),
        ("tresor/s3", "inconclusive", "clean", 0),
        ("tresor/s3", "absent", "clean", 0),
    ],
)
def test_comparison_names_what_changed(cell, folder, report, name, before, after, status):
    old, new = (
        folder(cell("none/normal"), *([] if verdict == "absent" else [cell(name, verdict)]))
        for verdict in (before, after)
    )
    done = report(new, "--baseline", old, "--format", "csv", "--table", "changes")
    assert done.stdout.splitlines()[1:] == [f'"{name}","all","{before}","{after}"']
    assert done.exit_code == status
    assert "none changed" in report(new, "--baseline", new).stdout


def test_comparison_sees_a_leak_spread_within_a_leaking_cell(cell, folder, report):
    earlier = cell("generic-aes/normal")
    earlier["checkpoints"][1]["verdict"] = "clean"
    done = report(folder(cell("generic-aes/normal")), "--baseline", folder(earlier))
    assert done.exit_code == 1
    assert "generic-aes/normal at-work clean leak" in " ".join(done.stdout.split())


def test_command_needs_no_numba(reference, tmp_path):
    script = "import sys; sys.modules['numba'] = None; from keytrace.cli import main; main()"
    words = ["report", *reference, "--strict", "--output", tmp_path / "page.html"]
    subprocess.run([sys.executable, "-c", script, *words], check=True)
    assert (tmp_path / "page.html").read_text().lstrip().startswith("<!doctype html>")
