# SPDX-License-Identifier: MIT
"""What xxd, hexdump and od print: an offset, bytes or words in hex, and perhaps their text."""

import re
from itertools import accumulate

from keytrace.scanners.keyfile.key import Key, Unusable
from keytrace.scanners.keyfile.notations.hex_text import swapped

_START = re.compile(r"0{6,16}:?\s|0{4}(?::| -)\s")
_ROW = re.compile(r"([0-9a-f]{4,16})(:| -)?(?:\s+(.*))?")
_GROUPS = re.compile(r"(?:[0-9a-f]{2})+(?:[ -](?:[0-9a-f]{2})+)*(?= |$)")
# hexdump -C leaves two spaces after the eighth byte. Elsewhere they end the digits.
_MIDDLE = re.compile(r"^((?:[0-9a-f]{2} ){8}) (?=[0-9a-f]{2} )")

NOT_READ = "is a dump that is not in hex, or whose offsets do not add up. Write it with `xxd -p`."


def parse(text: str) -> Key | None:
    """Return None unless the text starts with an offset of zero."""
    if not _START.match(text := text.lower()) or len({len(w) for w in text.split()}) == 1:
        return None
    matches = [_ROW.fullmatch(line) for line in text.splitlines()]
    rows = [match for match in matches if match]
    found = [_GROUPS.match(_MIDDLE.sub(r"\1", row[3] or "")) for row in rows]
    groups = [re.split("[ -]", each[0]) if each else [] for each in found]
    if len(rows) < len(matches) or not all(groups[:-1]) or not groups[0]:
        raise Unusable(NOT_READ)
    width = len(groups[0][0]) // 2
    value = bytes.fromhex("".join(group for row in groups for group in row))
    starts = [0, *accumulate(len("".join(row)) // 2 for row in groups)]
    for base in (16, 8, 10):
        digits = "0123456789abcdef"[:base]
        offsets = [int(row[1], base) for row in rows if not row[1].strip(digits)]
        # A last row with only an offset gives the size, without what pads the last word.
        padding = 0 if groups[-1] or not offsets else len(value) - offsets[-1]
        padded = [*offsets[:-1], *(last + padding for last in offsets[-1:])]
        if padded == starts[: len(rows)] and 0 <= padding < width:
            break
    else:
        raise Unusable(NOT_READ)
    # xxd, which ends an offset with a colon, keeps the bytes in order unless it is given -e.
    orders = [value, swapped(value, width)][:: 1 if rows[0][2] else -1]
    first, second = (order[: len(value) - padding] for order in orders)
    key = Key(first, "bytes", how="a hex dump")
    return key if width == 1 else key.also(Key(second, "bytes", how="words swapped"))
