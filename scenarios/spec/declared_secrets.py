# SPDX-License-Identifier: MIT
"""Makes the secrets that a scenario declares."""

import os
import random
import string
from dataclasses import replace
from pathlib import Path
from secrets import randbelow

from keytrace.errors import KeytraceError
from keytrace.model.secret import Secret, SecretKind
from keytrace.scanners.keyfile import read_key_file
from keytrace.scanners.keyfile.key import key_of_size
from keytrace.scenarios.spec.steps import MAX_SECRET_BYTES, SecretSource

LENGTHS = {"aes": (32, 16, 24), "xts": (64, 32, 48)}
"""For the kinds that allow only some, with the default first."""
DEFAULT_LENGTH = 32


def make_secret(
    name: str, source: SecretSource, folder: Path, given: Secret | None = None
) -> Secret:
    if given or source.file:
        secret = replace(given or read_key_file(folder / str(source.file)), name=name)
    else:
        value = _fresh(source.kind, source.length)
        secret = Secret(name, value, key_of_size(value).kind)
    secret = replace(secret, kind=source.kind or secret.kind)
    length = len(secret.value)
    if length not in LENGTHS.get(secret.kind, range(1, MAX_SECRET_BYTES + 1)):
        raise KeytraceError(
            f"the secret {name} has {length:,} bytes, which the kind {secret.kind} does not allow."
        )
    return secret


def fresh_like(secret: Secret) -> Secret:
    """Another secret of the same kind and length."""
    length = len(secret.value)
    if secret.kind in ("ec-scalar", "bytes"):
        # It may be a number, and one that is no larger is then in range too.
        value = (1 + randbelow(int.from_bytes(secret.value) or 1)).to_bytes(length)
    else:
        value = _fresh(secret.kind, length)
    return Secret(secret.name, value, secret.kind)


def _fresh(kind: SecretKind | None, length: int | None) -> bytes:
    length = length or LENGTHS.get(kind or "", [DEFAULT_LENGTH])[0]
    if kind == "passphrase":
        letters = random.SystemRandom().choices(string.ascii_letters + string.digits, k=length)
        return "".join(letters).encode()
    return os.urandom(length)
