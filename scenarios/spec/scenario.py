# SPDX-License-Identifier: MIT
"""Scenario files, and the cells that they ask for."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from keytrace.errors import KeytraceError, unknown
from keytrace.harness.states import find_state
from keytrace.model.secret import Secret
from keytrace.scenarios.scripted_target import scripted_target
from keytrace.scenarios.spec.declared_secrets import fresh_like
from keytrace.scenarios.spec.diagnosis import faults
from keytrace.scenarios.spec.schema import Scenario
from keytrace.targets import all_targets, find_target
from keytrace.targets.sdk.target import Target, Trial

DEFAULT_SCENARIO = "matrix"
MAX_FILE_SIZE = 256 << 10
MAX_DOTS = 200
MAX_FAULTS = 20


@dataclass(frozen=True)
class Cell:
    scenario: str
    target: Target
    state: str
    watch: bool = False
    source: str = ""
    """The scenario as the user named it, which may be a path."""
    key: Secret | None = None
    """The user's, to be traced in place of a fresh one."""

    def trial(self) -> Trial:
        return self.target.trial_with(self.key, self.state)

    def with_another_key(self) -> "Cell":
        """The same cell, with a fresh key that takes the same paths through the code."""
        return replace(self, key=self.key and fresh_like(self.key))

    def __str__(self) -> str:
        return f"{self.target.name}/{self.state}"


def find_scenario(name: str) -> Path:
    """A built-in scenario by name, or a TOML file by path."""
    built_in = {path.stem: path for path in Path(__file__).parents[1].glob("builtin/*.toml")}
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise unknown("scenario or file", name, sorted(built_in))
    return path


def load_scenario(name: str) -> Scenario:
    path = find_scenario(name)
    try:
        return Scenario.model_validate(_read_toml(path))
    except ValidationError as invalid:
        listed = islice(faults(invalid), MAX_FAULTS)
        raise KeytraceError("\n".join(f"{path}: {fault}" for fault in listed)) from None


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_SIZE:
        raise KeytraceError(
            f"{path} is over {MAX_FILE_SIZE >> 10} KiB, which is too large for a scenario. "
            "Move long scripts into files of their own."
        )
    try:
        text = path.read_text("utf-8-sig")
        # tomllib's time and memory grow with the square of the dots in a key.
        if all(line.count(".") <= MAX_DOTS for line in text.split("\n")):
            return tomllib.loads(text)
        cause = f"has a line with over {MAX_DOTS} dots. Break it up"
    except RecursionError:
        cause = "nests its arrays or tables too deeply. No key takes more than four levels"
    except ValueError as error:
        cause = f"is not TOML in UTF-8: {error}"
    raise KeytraceError(f"{path} {cause}.")


def select_cells(
    scenarios: Sequence[str] = (),
    targets: Sequence[str] = (),
    states: Sequence[str] = (),
    watch: bool = False,
    key: Secret | None = None,
) -> list[Cell]:
    """Targets or states, if any are given, replace those that the scenarios list."""
    cells = []
    for source in dict.fromkeys(scenarios or [DEFAULT_SCENARIO]):
        path, scenario = find_scenario(source), load_scenario(source)
        name = path.stem.removesuffix(".keytrace")
        # A scenario with steps is its own target.
        listed = [name] if scenario.steps else scenario.targets or list(all_targets())
        for wanted in dict.fromkeys(targets or listed):
            if scenario.steps and wanted != name:
                raise KeytraceError(f"{path} has steps of its own, and no target {wanted!r}.")
            for state in dict.fromkeys(states or scenario.states_for.get(wanted, scenario.states)):
                find_state(state)
                target = _scripted(path, name, scenario, state) if scenario.steps else None
                watched = watch or scenario.watch
                cells.append(Cell(name, target or find_target(wanted), state, watched, source, key))
    names = {(cell.scenario, str(cell)): cell for cell in cells}
    if twin := next((cell for cell in cells if cell is not names[cell.scenario, str(cell)]), None):
        raise KeytraceError(f"two scenarios are named {twin.scenario}. Rename {twin.source}.")
    return cells


def _scripted(path: Path, name: str, scenario: Scenario, state: str) -> Target:
    try:
        return scripted_target(name, scenario, path.absolute().parent, state)
    except KeytraceError as error:
        raise KeytraceError(f"{path}: {error}") from None
    except OSError as error:
        raise KeytraceError(f"{path}: cannot use {error.filename}: {error.strerror}.") from None
