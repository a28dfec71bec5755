# SPDX-License-Identifier: MIT
"""Driving searches over an image: batches are examined in threads, and collected in order."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from keytrace.scanners.engine import batch, spans
from keytrace.scanners.engine.batch import Batch
from keytrace.scanners.engine.blankness import Blankness
from keytrace.scanners.engine.spans import Seams, Span
from keytrace.scanners.images import Image
from keytrace.scanners.known.chance import searched_bytes

Progress = Callable[[int, int | None], None]
"""Called with the bytes scanned so far, and their total if it is known."""


class Search(Protocol):
    def examine(self, batch: Batch) -> Any:
        """Do the heavy work, in any thread."""

    def collect(self, batch: Batch, examined: Any, /) -> None:
        """Take in what `examine` returned, in the calling thread and in the image's order."""


class Pipeline:
    def __init__(self, searches: Sequence[Search], margin: int, threads: int) -> None:
        self._blankness = Blankness()
        self._searches: list[Search] = [*searches, self._blankness]
        self._margin = margin
        self._threads = threads
        self._seams = Seams(margin)
        self._idle: list[Batch] = []
        self._running: deque[tuple[Batch, Future[tuple[list[Span], list[Any]]]]] = deque()
        self.bytes_read = 0
        self.problems: list[str] = []

    def run(self, image: Image, progress: Progress | None) -> None:
        with ThreadPoolExecutor(self._threads, thread_name_prefix="scan") as pool:
            for group in spans.cut(image.extents, batch.CAPACITY):
                self.bytes_read += sum(span.size for span in group)
                self._submit(pool, group, image)
                for joined in self._seams.take(batch.CAPACITY):
                    self._submit(pool, joined, image)
                if progress:
                    progress(self.bytes_read, image.size)
            self._collect(leave=0)
            self._seams.close_all()
            for joined in self._seams.take(batch.CAPACITY, everything=True):
                self._submit(pool, joined, image)
            self._collect(leave=0)
        is_unexplained = self.bytes_read and not (image.may_be_blank or image.problems)
        if is_unexplained and (content := self._blankness.content):
            self.problems.append(
                f"{image.path} holds {content}, so the capture failed or the memory was wiped "
                "before it. Capture again."
            )
        if missed := self._seams.missed():
            self.problems.append(
                f"{image.path} stores neighbouring ranges too far apart to be joined, in {missed} "
                "places, so a key across one of them would be missed. Convert it to a raw image."
            )

    def _submit(self, pool: ThreadPoolExecutor, group: list[Span], image: Image) -> None:
        self._collect(leave=self._threads + 1)
        loaded = self._idle.pop() if self._idle else Batch(self._margin)
        loaded.searched_bytes = searched_bytes(image.size, self.bytes_read)
        self._running.append((loaded, pool.submit(self._examine, loaded, group)))

    def _examine(self, loaded: Batch, group: list[Span]) -> tuple[list[Span], list[Any]]:
        scraps = loaded.load(group)
        return scraps, [search.examine(loaded) for search in self._searches]

    def _collect(self, leave: int) -> None:
        while len(self._running) > leave:
            loaded, future = self._running.popleft()
            scraps, results = future.result()
            for search, examined in zip(self._searches, results, strict=True):
                search.collect(loaded, examined)
            for scrap in scraps:
                self._seams.add(scrap)
            self._idle.append(loaded)
