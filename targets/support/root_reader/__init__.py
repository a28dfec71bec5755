# SPDX-License-Identifier: MIT
"""What the `root` state puts into a guest."""

from pathlib import Path

from keytrace.targets.sdk import Module

MODULE = Module("root_reader", (Path(__file__).parent,))
