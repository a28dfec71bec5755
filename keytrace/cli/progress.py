# SPDX-License-Identifier: MIT
"""The progress line of the commands that read images."""

import sys
import time
from typing import Self

from keytrace.text import printable


class Progress:
    """Silent for a short scan. Then one line that is rewritten, or in a log a line at a time."""

    def __init__(self, image: str) -> None:
        self._name = printable(image)
        self._terminal = sys.stderr.isatty()
        self._started = time.monotonic()
        self._due = self._started + 2
        self._shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown and self._terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def update(self, done: int, total: int | None) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due, self._shown = now + (0.2 if self._terminal else 5), True
        share = f" of {total / 2**30:.1f} GiB ({min(done / total, 1):.0%})" if total else " GiB"
        speed = done / (now - self._started) / 1e6
        line = f"{self._name}: {done / 2**30:.1f}{share}, {speed:,.0f} MB/s"
        print(
            f"\r{line}\x1b[K" if self._terminal else f"{line}\n",
            end="",
            file=sys.stderr,
            flush=True,
        )
