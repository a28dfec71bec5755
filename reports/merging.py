# SPDX-License-Identifier: MIT
"""Shards, reruns and hardware cells, merged into one list in which no cell goes unnoticed."""

import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from keytrace.model.results import CellName, CellResult, Environment, Results

Identity = tuple[str, str, str, bool]


@dataclass(frozen=True)
class Entry:
    """One cell of a report."""

    cell: CellResult
    environment: Environment | None
    """None for a cell that was planned and is in no file. It counts as inconclusive."""
    attempts: Sequence[str] = ()
    """The verdict of each run of it."""
    among_scenarios: bool = False
    """The report has others, so target and state alone do not name it."""

    @property
    def is_missing(self) -> bool:
        return self.environment is None

    @property
    def verdict(self) -> str:
        return "missing" if self.is_missing else self.cell.verdict

    @property
    def outcome(self) -> str:
        return "missing" if self.is_missing else self.cell.outcome

    @property
    def machine(self) -> str:
        if not (used := self.environment):
            return ""
        if self.cell.machine:
            return f"keytrace {used.keytrace}, {self.cell.machine}"
        if self.cell.hardware:
            return f"keytrace {used.keytrace}, on an image of a lab's machine"
        guest = f"Linux {used.kernel}, {used.cpus} CPUs, {used.memory_mib} MiB"
        return f"keytrace {used.keytrace}, QEMU {used.qemu} ({used.accelerator}), {guest}"

    @property
    def scenario(self) -> str:
        return f"{self.cell.scenario}, watched" if self.cell.watched else self.cell.scenario

    @property
    def state(self) -> str:
        return f"{self.cell.state} (hardware)" if self.cell.hardware else self.cell.state

    @property
    def name(self) -> str:
        return self.full_name if self.among_scenarios else f"{self.cell.target}/{self.cell.state}"

    @property
    def full_name(self) -> str:
        return f"{self.cell.target}/{self.cell.state} ({self.scenario})"


def identity(cell: CellName) -> Identity:
    return cell.scenario, cell.target, cell.state, cell.watched


def _most_telling(entries: Iterable[Entry]) -> Entry:
    """A rerun can settle what was inconclusive. It cannot take back a leak or a surprise."""

    def weight(entry: Entry) -> tuple[bool, ...]:
        cell = entry.cell
        return cell.is_surprise, cell.verdict == "leak", cell.is_conclusive, bool(cell.checkpoints)

    return max(reversed(list(entries)), key=weight)


def merge(files: Sequence[Results]) -> list[Entry]:
    """In the order in which the cells were planned."""
    runs = defaultdict[Identity, dict[Hashable, list[Entry]]](dict)
    # By cell and options, so that a run on one kernel cannot fill a gap in the run on another.
    absent, present = defaultdict[Identity, dict[str, Entry]](dict), set()
    for results in files:
        shards, first = int(results.shard.partition("/")[2]), results.cells[0].experiment
        options = shlex.join(first.options) if first else ""
        for index, planned in enumerate(results.planned):
            runs.setdefault(identity(planned), {})
            absent[identity(planned)][options] = _missing(
                planned, f"{index % shards + 1}/{shards} {options}".strip()
            )
        for cell in results.cells:
            present.add((identity(cell), options))
            # Another key or kernel makes another experiment, and so does each of a lab's images.
            experiment = cell.experiment if cell.experiment and not cell.hardware else object()
            runs[identity(cell)].setdefault(experiment, []).append(Entry(cell, results.environment))

    entries = []
    for name, experiments in runs.items():
        for reruns in experiments.values():
            attempts = [entry.verdict for entry in reruns]
            entries.append(replace(_most_telling(reruns), attempts=attempts))
        entries += [gap for options, gap in absent[name].items() if (name, options) not in present]
    mixed = len({entry.scenario for entry in entries}) > 1
    return [replace(entry, among_scenarios=mixed) for entry in entries]


def _missing(name: CellName, shard: str) -> Entry:
    fields = name.model_dump(include=set(CellName.model_fields))
    return Entry(CellResult(**fields, problem=f"shard {shard} gave no result for it"), None)
