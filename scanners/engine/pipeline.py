# SPDX-License-Identifier: MIT
"""Driving searches over an image: buffers are examined in threads, and collected in order."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, Protocol

from keytrace.model.scan_result import ImageReport
from keytrace.scanners.engine import buffer, spans
from keytrace.scanners.engine.blankness import Blankness
from keytrace.scanners.engine.buffer import SpanBuffer
from keytrace.scanners.engine.spans import Seams, Span
from keytrace.scanners.images import Image, image_from_bytes, open_image

# Enough context for a chain of scattered words, and for the head of a 16384-bit RSA key.
_MIN_MARGIN = 4096
# More threads than this outrun any disk, and only cost memory.
_MAX_DEFAULT_THREADS = 8

ImageSource = str | os.PathLike[str] | bytes | Image
Progress = Callable[[int, int | None], None]
"""Called with the bytes scanned so far, and their total if it is known."""


class Search(Protocol):
    def examine(self, buffer: SpanBuffer) -> Any:
        """Do the heavy work, in any thread."""

    def collect(self, buffer: SpanBuffer, examined: Any, /) -> None:
        """Take in what `examine` returned, in the calling thread and in the image's order."""


def run_searches(
    source: ImageSource,
    searches: Sequence[Search],
    *,
    raw: bool,
    progress: Progress | None,
    margin: int = 0,
    threads: int | None = None,
) -> ImageReport:
    """Show every byte of the image to each search, with at least `margin` bytes of context."""
    threads = threads or min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_THREADS)
    if isinstance(source, bytes):
        source = image_from_bytes(source, "memory", raw=raw)
    with nullcontext(source) if isinstance(source, Image) else open_image(source, raw=raw) as image:
        return _Pipeline(image, searches, max(margin, _MIN_MARGIN), threads).run(progress)


def image_report(image: Image, size: int) -> ImageReport:
    """Once `size` bytes have been read, and no more will be."""
    return ImageReport(
        path=image.path, format=image.format, bytes_scanned=size, problems=image.problems
    )


class _Pipeline:
    def __init__(self, image: Image, searches: Sequence[Search], margin: int, threads: int) -> None:
        self._image = image
        self._blankness = Blankness()
        self._searches: list[Search] = [*searches, self._blankness]
        self._margin = margin
        self._threads = threads
        self._seams = Seams(margin)
        self._idle: list[SpanBuffer] = []
        self._running: deque[tuple[SpanBuffer, Future[tuple[list[Span], list[Any]]]]] = deque()
        self._bytes_read = 0

    def run(self, progress: Progress | None) -> ImageReport:
        image = self._image
        with ThreadPoolExecutor(self._threads, thread_name_prefix="scan") as pool:
            for group in spans.cut(image.extents, buffer.CAPACITY):
                self._bytes_read += sum(span.size for span in group)
                self._submit(pool, group)
                for joined in self._seams.take(buffer.CAPACITY):
                    self._submit(pool, joined)
                if progress:
                    progress(self._bytes_read, image.size)
            self._collect(leave=0)
            self._seams.close_all()
            for joined in self._seams.take(buffer.CAPACITY, everything=True):
                self._submit(pool, joined)
            self._collect(leave=0)
        report = image_report(image, self._bytes_read)
        is_unexplained = self._bytes_read and not (image.may_be_blank or image.problems)
        if is_unexplained and (content := self._blankness.content):
            report.problems.append(
                f"{image.path} holds {content}, so the capture failed or the memory was wiped "
                "before it. Capture again."
            )
        if missed := self._seams.missed():
            report.problems.append(
                f"{image.path} stores neighbouring ranges too far apart to be joined, in {missed} "
                "places, so a key across one of them would be missed. Convert it to a raw image."
            )
        return report

    def _submit(self, pool: ThreadPoolExecutor, group: list[Span]) -> None:
        self._collect(leave=self._threads + 1)
        loaded = self._idle.pop() if self._idle else SpanBuffer(self._margin)
        loaded.image_size, loaded.bytes_read = self._image.size, self._bytes_read
        self._running.append((loaded, pool.submit(self._examine, loaded, group)))

    def _examine(self, loaded: SpanBuffer, group: list[Span]) -> tuple[list[Span], list[Any]]:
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
