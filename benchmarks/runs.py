# SPDX-License-Identifier: MIT
"""Real `keytrace run` commands, each with folders of its own, and what they leave behind."""

import ctypes
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.timing import BIN
from keytrace.harness.build.cache import products_in_use
from keytrace.model.results import CellResult
from keytrace.scenarios.run.batch import prepare
from keytrace.scenarios.run.building import Settings
from keytrace.scenarios.run.selection import select_cells
from keytrace.scenarios.store.loading import FILE_NAME, read_results

PR_SET_CHILD_SUBREAPER = 36
SECONDS_TO_DIE = 10


class Site:
    """A private cache that holds what these cells need. Orphans of its runs become our children."""

    def __init__(self, folder: Path, targets: Sequence[str]) -> None:
        self.folder, self.cache = folder, folder / "cache"
        batch = prepare(select_cells((), targets), Settings(), folder)
        self.cells = len(batch.jobs)
        self.states: dict[str, list[str]] = {}
        """For each target, those that it has."""
        for cell in batch.results.cells:
            if cell.applicable:
                self.states.setdefault(cell.target, []).append(cell.state)
        self._products = set(products_in_use)
        self.restore_cache()
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._ours = set(psutil.Process().children())

    def restore_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)
        for product in self._products:
            shutil.copytree(product, self.cache / product.name, symlinks=True)

    def processes_left(self) -> list[str]:
        """Call it once every run has ended. It ends what it finds."""
        orphans = set(psutil.Process().children(recursive=True)) - self._ours
        _, alive = psutil.wait_procs(orphans, timeout=SECONDS_TO_DIE)
        names = []
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                names.append(process.name())
                process.kill()
        psutil.wait_procs(alive)
        return names

    def unfinished_builds(self) -> list[str]:
        return [path.name for path in self.cache.glob("*.partial-*")]


class Run:
    """Starts at once. Given an earlier run's folder, it works where that one did."""

    def __init__(self, site: Site, *arguments: str, folder: Path | None = None) -> None:
        self.arguments = arguments
        self.folder = folder or Path(tempfile.mkdtemp(dir=site.folder))
        self.scratch, self.out = self.folder / "scratch", self.folder / "keytrace-results"
        self.scratch.mkdir(exist_ok=True)
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._started = time.monotonic()
        self.process = subprocess.Popen(
            ["env", "--default-signal=INT", BIN / "keytrace", "run", *arguments],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.scratch), "KEYTRACE_CACHE": str(site.cache)},
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )

    def wait_until_started(self) -> None:
        """It has built what it needs, and is about to boot a guest."""
        while self.process.poll() is None and not (self.out / FILE_NAME).exists():
            time.sleep(0.02)

    def finish(self) -> "Run":
        self.status = self.process.wait()
        self.seconds = time.monotonic() - self._started
        with self._output:
            self._output.seek(0)
            self.output = self._output.read()
        saved = self.out / FILE_NAME
        self.cells = read_results(saved).cells if saved.exists() else []
        return self

    @property
    def wrong(self) -> list[CellResult]:
        return [cell for cell in self.cells if cell.is_surprise]

    @property
    def inconclusive(self) -> list[CellResult]:
        return [cell for cell in self.cells if not cell.is_conclusive]

    def files_left(self) -> list[str]:
        wanted = {self.scratch, self.out, self.out / FILE_NAME}
        return [path.name for path in set(self.folder.rglob("*")) - wanted]
