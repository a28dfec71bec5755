# SPDX-License-Identifier: MIT
"""What each of keytrace's commands does first."""

import atexit
import gc
import logging
import os


def start_quickly() -> None:
    """Together these are about a third of a short scan."""
    # The libraries' objects live to the end, so searching them for garbage is wasted.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Nothing here multiplies large matrices, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def log_to_stderr() -> None:
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        """A scenario reads its key files anew for every cell."""
        repeated = record.getMessage() in said
        said.add(record.getMessage())
        return not repeated

    progress = logging.getLogger("keytrace")
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(logging.INFO)
    logging.getLogger("keytrace.scanners.keyfile").addFilter(is_new)
