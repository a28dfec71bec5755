# SPDX-License-Identifier: MIT
"""What is tested. Each folder with a `manifest.py` is a target."""

from functools import cache
from importlib import import_module
from pathlib import Path

from keytrace.errors import unknown
from keytrace.targets.sdk.target import Target


@cache
def all_targets() -> dict[str, Target]:
    """Every target by name, controls first."""
    found: list[Target] = [
        import_module(f"{__name__}.{manifest.parent.name}.manifest").TARGET
        for manifest in Path(__file__).parent.glob("*/manifest.py")
    ]
    found.sort(key=lambda target: (not target.is_control, len(target.leaks), target.name))
    return {target.name: target for target in found}


def find_target(name: str) -> Target:
    """A target, or one of its broken builds."""
    base = name.partition("+")[0]
    if base not in all_targets():
        raise unknown("target", base, all_targets())
    choices = {base: all_targets()[base], **all_targets()[base].broken_builds()}
    if name not in choices:
        raise unknown("fault", name, choices)
    return choices[name]
