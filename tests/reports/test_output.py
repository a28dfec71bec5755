# SPDX-License-Identifier: MIT
"""Where `report --output` writes, and in which format."""

import shutil

import pytest
from typer.testing import CliRunner

from keytrace import load_report
from keytrace.cli import app
from keytrace.errors import KeytraceError


@pytest.fixture
def results(cell, folder, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return folder(cell("tresor/normal"))


def report(*words):
    return CliRunner().invoke(app, ["report", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize("format", ["terminal", "md"])
def test_dash_is_stdout(results, tmp_path, format):
    done = report(results, "--output", "-", "--format", format)
    assert done.stdout == report(results, "--format", format).stdout != ""
    assert not any((tmp_path / "here").iterdir())


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("page.htm", "html"),
        ("PAGE.HTM", "html"),
        (".html", "html"),
        ("run.1.Markdown", "md"),
        ("tables.txt", "terminal"),
        ("./-", "terminal"),
    ],
)
def test_suffix_chooses_the_format(results, tmp_path, name, format):
    assert report(results, "--output", name).exit_code == 0
    assert (tmp_path / "here" / name).read_text() == load_report(results).render(format)


@pytest.mark.parametrize("name", ["report.json", "report.JSON", "report.pdf", "page.html.gz"])
def test_unknown_suffix_needs_a_format(results, tmp_path, name):
    with pytest.raises(KeytraceError, match="Give --format"):
        report(results, "--output", name)
    assert not any((tmp_path / "here").iterdir())
    report(results, "--output", name, "--format", "csv")
    assert (tmp_path / "here" / name).read_bytes().decode() == load_report(results).render("csv")


@pytest.mark.parametrize("name", ["symbolic.md", "hard.md", "baseline.txt", "results.json"])
def test_results_are_never_replaced(results, tmp_path, name):
    stored, here = results / "results.json", tmp_path / "here"
    before = stored.read_bytes()
    (here / "symbolic.md").symlink_to(stored)
    (here / "hard.md").hardlink_to(stored)
    for copy in ("baseline.txt", "results.json"):
        shutil.copy(stored, copy)
    with pytest.raises(KeytraceError, match="must not replace"):
        report(results, "--baseline", "baseline.txt", "--format", "md", "--output", name)
    assert (here / name).read_bytes() == before


@pytest.mark.parametrize("name", ["absent/page.html", ""])
def test_place_that_cannot_be_written_is_named(results, name):
    with pytest.raises(KeytraceError, match="could not write the report"):
        report(results, "--output", name)
