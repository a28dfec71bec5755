# SPDX-License-Identifier: MIT
"""What the `debug` state puts into a guest."""

from pathlib import Path

from keytrace.targets.sdk import Module, Program

FOLDER = Path(__file__).parent
PARTS = (Program(FOLDER / "probe.c"), Module("warn", (FOLDER,)))
