# SPDX-License-Identifier: MIT
"""The cells that scenarios and a command's options ask for."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from keytrace.errors import KeytraceError, unknown
from keytrace.model.results import Experiment
from keytrace.model.secret import Secret
from keytrace.scenarios.run.cell import Cell, TargetCell
from keytrace.scenarios.run.script import Script, ScriptCell
from keytrace.scenarios.spec.files import find_scenario, load_scenario
from keytrace.scenarios.spec.schema import Scenario, known_states
from keytrace.targets import DEFAULT_TARGETS, find_target, is_path
from keytrace.targets.sdk.target import Blueprint

DEFAULT_SCENARIO = "matrix"


def select_cells(
    scenarios: Sequence[str] = (),
    targets: Sequence[str] = (),
    states: Sequence[str] = (),
    watch: bool = False,
    key: Secret | None = None,
    patch: Path | None = None,
    files: Mapping[str, Path | None] | None = None,
) -> list[Cell[Blueprint]]:
    """Targets or states, if any are given, replace those that the scenarios list.

    `files` are the options that change what is tested, by which results tell experiments apart.
    """
    if patch and not targets:
        raise KeytraceError("--patch changes one target. Name it with --target.")
    if strange := [state for state in states if state not in known_states()]:
        raise unknown("state", strange[0], known_states())
    options = tuple(f"{option}={path}" for option, path in (files or {}).items() if path)
    cells: list[Cell[Blueprint]] = []
    for source in dict.fromkeys(scenarios or [DEFAULT_SCENARIO]):
        path, scenario = find_scenario(source), load_scenario(source)
        name, watched = path.stem.removesuffix(".keytrace"), watch or scenario.watch
        listed = [name] if scenario.steps else scenario.targets or DEFAULT_TARGETS
        for wanted in dict.fromkeys(targets or listed):
            in_states = dict.fromkeys(states or scenario.states_for.get(wanted, scenario.states))
            if not (targets or scenario.steps) and is_path(wanted):
                wanted = str(path.absolute().parent / wanted)
            asked = Experiment(source=source, target=wanted, options=options)
            if not scenario.steps:
                target = find_target(wanted)
                if patch:
                    target = target.patched(patch)
                cells += [TargetCell(name, target, each, watched, asked, key) for each in in_states]
            elif wanted == name and not patch:
                script = _script(path, name, scenario)
                cells += [ScriptCell(name, script, each, watched, asked, key) for each in in_states]
            else:
                raise KeytraceError(f"{path} has steps of its own, and no target {wanted!r}.")
    names = {(cell.scenario, str(cell)): cell for cell in cells}
    for cell in cells:
        if (last := names[cell.scenario, str(cell)]) is not cell:
            ours = cell.experiment
            if ours.source == last.experiment.source:
                raise KeytraceError(
                    f"two targets are named {cell.target.name}. Rename {ours.target}."
                )
            raise KeytraceError(f"two scenarios are named {cell.scenario}. Rename {ours.source}.")
    return cells


def _script(path: Path, name: str, scenario: Scenario) -> Script:
    try:
        return Script.of(name, scenario, path.absolute().parent)
    except KeytraceError as error:
        raise KeytraceError(f"{path}: {error}") from None
    except OSError as error:
        raise KeytraceError(f"{path}: cannot use {error.filename}: {error.strerror}.") from None
