# SPDX-License-Identifier: MIT
"""The error that stops a command, and the one that costs only a cell."""

from collections.abc import Collection
from difflib import get_close_matches


class KeytraceError(Exception):
    """A failure whose message names the thing, the cause and the next step."""


class GuestError(Exception):
    """The guest crashed, hung, refused a command or did not reach its state."""


def unknown(kind: str, name: str, known: Collection[str]) -> KeytraceError:
    guesses = get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean {guesses[0]}?" if guesses else ""
    return KeytraceError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")
