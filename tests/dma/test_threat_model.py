# SPDX-License-Identifier: MIT
"""Figure 1 shows measurements, and never fills a gap from the paper."""

from keytrace.model.results import CellResult, Checkpoint, Environment
from keytrace.reports.merging import Entry
from keytrace.reports.papers import paper_table
from keytrace.scenarios.run.selection import select_cells


def table_of(*cells):
    return paper_table(
        "trevisor-figure-1", [Entry(c, Environment.model_construct()) for c in cells]
    )


def cell(target, state, **verdicts):
    common = {"medium": "ram", "expected": "clean", "reason": "", "controls": {}}
    seen = [Checkpoint(name=name, verdict=verdict, **common) for name, verdict in verdicts.items()]
    return CellResult(scenario="", target=target, state=state, problem=None, checkpoints=seen)


def columns(table):
    return {name: [row.cells[at] for row in table.rows] for at, name in enumerate(table.headings)}


def test_entries_are_the_measured_verdicts_even_against_the_paper():
    shown = columns(
        table_of(
            cell("tresor", "dma-write", running="clean", woken="clean"),
            cell("tresor", "s3", asleep="leak"),
            cell("loop-amnesia", "dma-write", running="leak"),
        )
    )
    assert shown["TRESOR"] == [
        "not run [clean]",
        "not run [clean]",
        "leak [clean] (!)",
        "not measured [clean]",
        "clean [leak] (!)",
        "clean [clean]",
    ]
    assert shown["LoopAmnesia"][4:] == ["leak [leak]", "inconclusive [clean]"]
    for system in ("BitLocker", "BitVisor", "TreVisor"):
        assert all(entry.startswith("not ") for entry in shown[system])


def test_scenario_has_a_cell_for_every_entry_that_can_be_measured():
    planned = (cell(each.target.name, each.state) for each in select_cells(["threat-model"]))
    shown = columns(table_of(*planned))
    for system in ("dm-crypt", "TRESOR", "LoopAmnesia", "TreVisor"):
        missing = [row for row, entry in enumerate(shown[system]) if entry.startswith("not ")]
        assert [shown["System status"][row] for row in missing] == ["off or S4"]


def test_cells_that_do_not_bear_on_the_figure_give_it_no_rows():
    assert not table_of(cell("tresor", "nmi", afterwards="clean")).rows
