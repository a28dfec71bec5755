# SPDX-License-Identifier: MIT
"""JUnit XML: a suite for each scenario, and a test case for each cell."""

from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from keytrace.reports.comparison import Change
from keytrace.reports.detectors import places
from keytrace.reports.key_tracing import remarks
from keytrace.reports.merging import Entry
from keytrace.reports.report import Report
from keytrace.reports.table import Table
from keytrace.text import one_line

DEFAULT_TABLES = ()
TAGS = {"unexpected": "failure", "inconclusive": "error"}
COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, tables: Sequence[Table]) -> str:
    cases = defaultdict(list)
    for entry in report.entries:
        cases[entry.scenario].append(_cell_case(entry))
    for change in report.changes or ():
        cases["changes since the baseline"].append(_change_case(change))

    root = Element("testsuites", name="keytrace")
    for name, members in cases.items():
        SubElement(root, "testsuite", name=one_line(name)).extend(members)
    for group in (root, *root):
        group.set("tests", str(len(group.findall(".//testcase"))))
        for count, tag in COUNTS.items():
            group.set(count, str(len(group.findall(f".//{tag}"))))
    indent(root)
    return str(tostring(root, "us-ascii", xml_declaration=True), "ascii") + "\n"


def _cell_case(entry: Entry) -> Element:
    cell = entry.cell
    case = _case(entry.scenario, f"{cell.target}/{entry.state}")
    case.set("time", f"{cell.seconds:.2f}")
    if not cell.applicable:
        SubElement(case, "skipped", message=entry.verdict)
    elif tag := TAGS.get(cell.outcome):
        message = one_line("; ".join(remarks(entry)) or entry.outcome)
        SubElement(case, tag, message=message, type=entry.outcome).text = message
    lines = [f"verdict: {entry.verdict}"]
    for seen in cell.checkpoints:
        lines.append(f"{seen.name} ({seen.medium}): {seen.verdict}: {seen.reason}")
        lines += [f"  {place}" for place in places(seen)]
    lines += [f"to repeat: {cell.command}"] * bool(cell.command)
    SubElement(case, "system-out").text = "\n".join(map(one_line, lines))
    return case


def _change_case(change: Change) -> Element:
    case = _case("baseline", ", ".join(filter(None, (change.cell, change.checkpoint))))
    if tag := TAGS.get(change.outcome):
        SubElement(case, tag, message=f"was {change.before}, is {change.after}")
    return case


def _case(group: str, name: str) -> Element:
    return Element("testcase", classname=one_line(f"keytrace.{group}"), name=one_line(name))
