# SPDX-License-Identifier: MIT
"""A folder of results: its lock, and the one way to read and write its results.json."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from uuid import uuid4

from keytrace.errors import KeytraceError
from keytrace.model.results import CellResult, Environment, Results
from keytrace.scenarios.store.loading import FILE_NAME, read_results

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ResultsFolder:
    path: Path

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Those who share a folder take turns, or each would write over the other's results."""
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.info("waiting for another keytrace that writes to %s; see --out", self.path)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def load(self) -> Results:
        """What it holds so far, which may be nothing."""
        if not (self.path / FILE_NAME).exists():
            no_guest = Environment(
                keytrace=version("keytrace"),
                qemu="",
                accelerator="",
                kernel="",
                cpus=0,
                memory_mib=0,
            )
            return Results(environment=no_guest, cells=[])
        try:
            return read_results(self.path / FILE_NAME)
        except KeytraceError as error:
            raise KeytraceError(f"{error} To leave it as it is, name another --out.") from None

    def save(self, results: Results) -> None:
        """By renaming, so that a full disk or a signal leaves the last whole version."""
        draft = self.path / f".{FILE_NAME}.{uuid4().hex}"
        try:
            draft.write_text(results.model_dump_json(indent=1) + "\n")
            draft.replace(self.path / FILE_NAME)
        except OSError as error:
            cause = error.strerror
            raise KeytraceError(f"could not write the results to {self.path}: {cause}.") from None
        finally:
            draft.unlink(missing_ok=True)

    def add(self, cell: CellResult) -> Results:
        with self.claimed():
            results = self.load()
            results.cells.append(cell)
            self.save(results)
        return results

    def refuse_to_replace_hardware(self) -> None:
        """A guest's cell can be run again, and a lab's cannot."""
        if any(cell.hardware for cell in self.load().cells):
            raise KeytraceError(
                f"{self.path} holds results from hardware, which a run would replace. "
                "Name another --out; `keytrace report` takes several folders."
            )
