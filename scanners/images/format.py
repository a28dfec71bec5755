# SPDX-License-Identifier: MIT
"""What a module under formats/ declares, in a tuple named FORMATS, to be found by `open_image`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from keytrace.scanners.images.image import Extent
from keytrace.scanners.images.source import Source

HEAD_SIZE = 1 << 16
"""How much of an image `matches` is shown. A swap signature can end this far in."""

_LONG_SIGNATURE = 6

Matcher = Callable[[bytes], bool]


@dataclass(frozen=True)
class Format:
    """A way to lay out memory in a file.

    `read` raises Damage where it cannot go on. Whatever it leaves in the source is scanned as
    plain bytes, so a wrong guess at the format costs addresses but hides nothing.
    """

    name: str
    matches: Matcher
    read: Callable[[Source], Iterator[Extent]]
    measure: Callable[[Source], int | None] = lambda source: None
    """How many bytes `read` will give, if that can be told cheaply."""
    random_access: bool = False
    """It cannot be read in order, so a stream is spooled for it."""
    last_resort: bool = False
    """Its signature is not at the start, so any format that claims the start goes first."""
    limits_its_ranges: bool = False
    """It has a limit of its own on their number, so they may be of any size."""
    resembles: Matcher = lambda head: False
    """Its signature seems damaged. For formats that compress, and so hide keys from a raw scan."""


@dataclass(frozen=True)
class Wrapper:
    """An encoding around another image. `unwrap` may refuse, by raising KeytraceError."""

    name: str
    matches: Matcher
    unwrap: Callable[[Source], Source]
    random_access: bool = False
    last_resort: bool = False
    resembles: Matcher = lambda head: False


def starts_with(*signatures: bytes, at: int = 0) -> Matcher:
    return lambda head: head.startswith(signatures, at)


def nearly(*signatures: bytes) -> Matcher:
    """But for one bit, or for one byte of a signature that is long enough to spare it."""

    def is_near(head: bytes, signature: bytes) -> bool:
        wrong = [a ^ b for a, b in zip(head, signature, strict=False) if a != b]
        return (
            len(head) > len(signature)
            and len(wrong) == 1
            and (len(signature) >= _LONG_SIGNATURE or wrong[0].bit_count() == 1)
        )

    return lambda head: any(is_near(head, signature) for signature in signatures)
