# SPDX-License-Identifier: MIT
"""Values of a secret's shape that are nobody's key. Their matches show what chance looks like."""

import hashlib

from keytrace.model.secret import Secret
from keytrace.scanners.known.information import character_class, is_text, secret_bits

COUNT = 8


def decoys(secret: Secret) -> list[bytes]:
    """The same for the same secret, so that a scan can be repeated."""
    size = len(secret.value)
    noise = hashlib.shake_256(b"keytrace decoys" + secret.value).digest(COUNT * size)
    if is_text(secret):
        choices = [character_class(byte) for byte in secret.value]
    else:
        choices = [
            range(2 ** round(bits)) if bits >= 1 or not bits else range(256)
            for bits in secret_bits(secret)
        ]
    return [
        bytes(
            choice[byte % len(choice)]
            for choice, byte in zip(choices, noise[start : start + size], strict=True)
        )
        for start in range(0, len(noise), size)
    ]
