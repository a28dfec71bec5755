# SPDX-License-Identifier: MIT
"""Each format, read back by a parser that is not ours, and the papers' tables."""

import csv
import io
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from keytrace import load_report

# The hostile text, with what does not print escaped.
SHOWN = (
    "=1+1|<script>alert(1)</script><img src=//example.invalid/x> [a](b) *c* `d` "
    "\\input{x} $e$ 5% a_b & #1 ^^41 [red]]]> \\x1b[2J\\x00\\u202e # f"
)


def rows(report, table):
    return list(csv.reader(io.StringIO(report.render("csv", [table]))))[1:]


def test_markdown_keeps_text_as_text(hostile_folder):
    page = MarkdownIt().enable("table").render(load_report(hostile_folder).render("md"))
    root = ElementTree.fromstring(f"<div>{page}</div>")
    ours = {"div", "p", "strong", "h2", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
    assert {element.tag for element in root.iter()} == ours
    cells = ["".join(each.itertext()) for each in root.find("table/tbody/tr")]
    assert cells[:3] == [SHOWN, SHOWN, "yes"]


def test_csv_holds_no_formula(hostile_folder):
    (row,) = rows(load_report(hostile_folder), "key-tracing")
    assert row[:5] == [f"'{SHOWN}", f"'{SHOWN}", "yes", "-", "RAM"]


def test_terminal_gets_no_escape_or_markup(hostile_folder):
    text = load_report(hostile_folder).render("terminal")
    assert SHOWN in text and text.replace("\n", "").isprintable()


def test_latex_gets_no_command_from_the_text(hostile_folder):
    source = load_report(hostile_folder).render("latex", ["key-tracing"])
    (row,) = re.findall(r"\\midrule\n(.*)\\\\\n\\bottomrule", source)
    assert all(name.startswith("text") for name in re.findall(r"\\([a-z]+)", row))
    assert re.findall(r"(?<!\\)[&%$#_^]", row) == ["&"] * 7
    assert source.isascii()


def test_junit_tells_failures_from_errors(cell, folder, hostile_folder):
    cells = cell("tresor/s3", "leak"), cell("tresor/s4", "inconclusive"), cell("none/normal")
    root = ElementTree.fromstring(load_report(folder(*cells), hostile_folder).render("junit"))
    assert {case.get("name"): case[0].tag for case in root.iter("testcase")} == {
        "tresor/s3": "failure",
        "tresor/s4": "error",
        "none/normal": "system-out",
        f"{SHOWN}/{SHOWN}": "error",
    }
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["4", "1", "2"]


def test_leak_on_a_scenarios_own_disk_is_shown_as_on_disk(cell, folder):
    leaky = cell("tresor+round-key-spill/normal")
    on_disk = next(seen for seen in leaky["checkpoints"] if seen["medium"] == "ram")
    stores = leaky["checkpoints"][-1] | {"verdict": "clean", "findings": []}
    leaky["checkpoints"] = [on_disk | {"medium": "disk"}, stores]
    report = load_report(folder(leaky))
    assert rows(report, "key-tracing")[0][4] == "disk"
    assert rows(report, "detectors")[0][3] == "caught"
    assert "Findings in the disk" in report.render("html")


def test_published_results_agree_with_the_papers_or_say_why(reference):
    report = load_report(*reference)
    table_4 = rows(report, "tresor-table-4")
    assert table_4[0] == ["Generic", "normal", "yes [yes]", "'- [-]", "yes [yes]", "32 [32]"]
    assert table_4[1][2:5] == ["no [no]", "yes [yes]", "no [no]"]
    found = [row[-1] for row in rows(report, "loop-amnesia-6.2") + rows(report, "ecc-4.1")]
    assert found == ["yes [yes]", "no [no]", "no [no]", "yes [yes]", "yes [yes]", "no [no]"]
    assert "(!)" not in report.render("terminal")


def test_published_results_name_no_folder_of_the_machine_that_made_them(reference):
    for folder in reference:
        assert not re.search(r"/(home|root)/|/linux-source", (folder / "results.json").read_text())


@pytest.mark.parametrize(
    ("verdict", "longest", "entries"),
    [
        ("clean", 4, ["no [no]", "4 [3] (a)"]),
        ("leak", 32, ["yes [no] (!)", "32 [3] (!)"]),
        ("inconclusive", 3, ["inconclusive [no]", "inconclusive [3]"]),
    ],
)
def test_only_chance_is_explained_away(cell, folder, verdict, longest, entries):
    tresor = cell("tresor/normal", verdict)
    tresor["checkpoints"][0]["secrets"][0]["longest_match"] = longest
    tresor["checkpoints"][1]["secrets"][0]["longest_match"] = 3
    table = rows(load_report(folder(tresor)), "tresor-table-4")
    assert table[1][4:] == entries
    assert table[0][2] == "not run [yes]"
