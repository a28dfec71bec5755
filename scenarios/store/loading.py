# SPDX-License-Identifier: MIT
"""Reads one results.json, and refuses any that it cannot vouch for."""

import json
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from keytrace.errors import KeytraceError
from keytrace.model.results import CellResult, Experiment, Results

FILE_NAME = "results.json"
FORMAT_VERSION = Results.model_fields["format_version"].default


def results_file(place: Path) -> Path:
    """The file itself, or the one in that folder."""
    if not place.exists():
        raise KeytraceError(f"{place} does not exist. Name a folder that `--out` was given.")
    if place.is_dir() and not (place / FILE_NAME).is_file():
        below = next(place.glob(f"*/{FILE_NAME}"), None)
        hint = f"Did you mean {place}/*?" if below else "Name a folder that `--out` was given."
        raise KeytraceError(f"{place} holds no {FILE_NAME}. {hint}")
    return place / FILE_NAME if place.is_dir() else place


def read_results(path: Path) -> Results:
    stored = _parse(path)
    version = stored.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise KeytraceError(
            f"{path} has format_version {version}, which is newer than the {FORMAT_VERSION} that "
            "this keytrace reads. Upgrade keytrace."
        )
    if version is None or "cells" not in stored:
        raise _foreign(path)
    try:
        results = Results.model_validate(stored)
    except ValidationError as invalid:
        # Only the place and the rule: the value may be anything, a key included.
        first = invalid.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise KeytraceError(f"{path} is damaged at {place!a}: {first['msg']}.") from None
    if not results.cells:
        raise KeytraceError(f"{path} holds no cells.")
    for cell, as_stored in zip(results.cells, stored["cells"], strict=True):
        if fault := _contradiction(cell, as_stored):
            name = f"{cell.target}/{cell.state}"
            raise KeytraceError(f"{path} was edited or damaged: {name!a} {fault}. Run it again.")
        if "experiment" not in as_stored and cell.command:
            cell.experiment = _experiment_in(cell.command)
    return results


def _experiment_in(command: str) -> Experiment:
    """Results from 0.1.0 record it only in the command that repeats the cell."""
    words = []
    with suppress(ValueError):
        words = [word for word in shlex.split(command) if word != "--watch"]
    if words[1:6:2] != ["run", "--target", "--state"]:
        return Experiment(source=command)
    source, target, options = words[2], words[4], words[7:]
    return Experiment(source=source, target=target, options=tuple(options))


def _parse(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        # A memory image that is named by mistake must not be read whole.
        start = file.read(64)
        if start.strip() and not start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
            raise _foreign(path)
        contents = start + file.read()
    try:
        stored = json.loads(contents)
        # JSON can spell half a surrogate pair, which no report could be written with.
        json.dumps(stored, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise KeytraceError(
            f"{path} is cut short or damaged: its {len(contents):,} bytes are not whole JSON. "
            "Copy it again, or repeat the run."
        ) from None
    if not isinstance(stored, dict):
        raise _foreign(path)
    return stored


def _foreign(path: Path) -> KeytraceError:
    return KeytraceError(
        f"{path} is not a keytrace result file. Those come from `run`, `check` and `import`."
    )


def _contradiction(cell: CellResult, stored: dict[str, Any]) -> str | None:
    if stored.get("verdict") != cell.verdict:
        return f"is {cell.verdict} by its checkpoints, but is not recorded so"
    if cell.checkpoints and not cell.applicable:
        return "is not applicable, but has checkpoints"
    for seen in cell.checkpoints:
        if seen.verdict == "clean" and not (seen.controls and all(seen.controls.values())):
            return f"is clean at {seen.name!a} without its controls"
    return None
