# SPDX-License-Identifier: MIT
"""Applies patches to the sources of a module or of firmware, which lie in one folder."""

from collections.abc import Iterable
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.harness.build.cache import content_hash, tree_inputs
from keytrace.harness.build.processes import run_build_step


def apply_patches(patches: Iterable[Path], sources: Path) -> None:
    """Without -p, files go by their names alone, so a diff from any folder applies."""
    for patch in patches:
        before = content_hash(tree_inputs(sources))
        command = ("patch", "--batch", "--forward", "-i", patch.absolute())
        run_build_step(f"apply {patch}", *command, cwd=sources)
        # The unchanged target's verdict would pass for that of the change.
        if content_hash(tree_inputs(sources)) == before:
            raise KeytraceError(f"{patch} changes nothing. Make it with `git diff` or `diff -u`.")
