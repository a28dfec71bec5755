# SPDX-License-Identifier: MIT
"""Builds of the CPU-bound targets that only tests use."""

from dataclasses import replace
from pathlib import Path

from keytrace.targets.sdk import Fault


def patched(target, name):
    fault = Fault(Path(__file__).with_name(f"{name}.patch"), leaks=())
    (build,) = replace(target, faults=[fault]).broken_builds().values()
    return build
