# SPDX-License-Identifier: MIT
"""Finds and reads scenario files."""

import tomllib
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from keytrace.errors import KeytraceError, unknown
from keytrace.scenarios.spec.diagnosis import faults
from keytrace.scenarios.spec.schema import Scenario

MAX_FILE_SIZE = 256 << 10
MAX_DOTS = 200
MAX_FAULTS = 20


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
