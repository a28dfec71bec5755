# SPDX-License-Identifier: MIT
"""Broken builds that a test makes for itself."""

from dataclasses import replace
from difflib import unified_diff

from keytrace.targets.sdk import Fault


def broken(target, folder, *edits):
    """Each edit is a source file, some text that it holds once, and what to add after that."""
    patch = folder / "planted.patch"
    with patch.open("w") as file:
        for source, anchor, added in edits:
            text = source.read_text()
            assert text.count(anchor) == 1
            versions = (
                each.splitlines(True) for each in (text, text.replace(anchor, anchor + added))
            )
            file.writelines(unified_diff(*versions, f"a/{source.name}", f"b/{source.name}"))
    (build,) = replace(target, faults=[Fault(patch, [])]).broken_builds().values()
    return build
