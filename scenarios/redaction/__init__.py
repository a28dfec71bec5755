# SPDX-License-Identifier: MIT
"""Makes a guest's words safe to publish. A kernel that prints its registers prints the key.

Secrets and data are both sought in the text as it came, since one that has been partly masked or
cut is no longer recognised.
"""

from collections.abc import Sequence
from itertools import groupby

from keytrace.harness.machine.serial import printable
from keytrace.model.secret import Secret
from keytrace.scanners.scan import scan
from keytrace.scenarios.redaction.known import secret_spans
from keytrace.scenarios.redaction.shapes import data_spans

MASK = "[redacted]"
WITHHELD = "[withheld: it may hold key material]"
KEPT_CHARACTERS = 16_000
# Searched and then dropped, so that a secret which lies across the cut is still recognised.
LEAD_CHARACTERS = 2_000


def redact(text: str, secrets: Sequence[Secret]) -> str:
    """The end of the text, without the secrets or data; or none of it, if a secret still shows."""
    text = text[-KEPT_CHARACTERS - LEAD_CHARACTERS :]
    hidden = [False] * len(text)
    for start, end in {*secret_spans(text, secrets), *data_spans(text)}:
        hidden[start:end] = [True] * (end - start)

    pieces, cut = [], max(len(text) - KEPT_CHARACTERS, 0)
    if cut:
        pieces.append("[earlier output is left out]\n")
        cut = text.find("\n", cut, len(text.rstrip())) + 1 or cut
    for is_hidden, places in groupby(range(cut, len(text)), hidden.__getitem__):
        pieces.append(MASK if is_hidden else "".join(text[at] for at in places))
    masked = "".join(pieces).strip()
    return WITHHELD if _scan_finds(masked, secrets) else masked


def redact_console(output: bytes, secrets: Sequence[Secret]) -> str:
    return redact(printable(output), secrets)


def redact_command(command: str, secrets: Sequence[Secret]) -> str:
    """Whole, so that it can be run again, unless the user put a secret among its words."""
    gives_away = any(secret_spans(command, secrets)) or _scan_finds(command, secrets)
    return redact(command, secrets) if gives_away else command


def _scan_finds(text: str, secrets: Sequence[Secret]) -> bool:
    return bool(text and scan(text.encode(errors="replace"), secrets, raw=True).findings)
