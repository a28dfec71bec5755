# SPDX-License-Identifier: MIT
"""Keys that say what they are: Bech32 (BIP 173) as age and Nostr use it, and Base58Check."""

import hashlib
import re

from keytrace.scanners.keyfile.key import ONLY_PUBLIC, Key, Unusable

_BECH32_DIGITS = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_GENERATOR = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)
_CHECK_DIGITS = 6
_BECH32 = re.compile(
    r"(age-secret-key-(?:pq-)?|age-plugin-[\w-]{1,32}-|nsec|age|npub)1([0-9a-z]{40,})"
)

_BASE58_DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_BASE58 = re.compile(f"[{_BASE58_DIGITS}]{{43,112}}")


def is_among(text: str) -> bool:
    return bool(_BECH32.search(text.lower()))


def parse(text: str) -> Key | None:
    if match := _BECH32.fullmatch(text.lower()):
        return _from_bech32(text, *match.groups())
    return _from_base58(text)


def _from_bech32(text: str, prefix: str, digits: str) -> Key:
    if prefix in ("age", "npub"):
        raise Unusable(ONLY_PUBLIC)
    if prefix.startswith("age-plugin"):
        raise Unusable("is an age plugin's identity, which only points to a key. Use hex.")
    values = [_BECH32_DIGITS.find(digit) for digit in digits]
    if -1 in values or _checksum(prefix, values) != 1:
        raise Unusable("has a Bech32 key with a wrong checksum. Check that it was copied whole.")
    bits = "".join(f"{value:05b}" for value in values[:-_CHECK_DIGITS])
    value = int(bits[: len(bits) // 8 * 8], 2).to_bytes(len(bits) // 8)
    spelled = Key(text.encode(), "passphrase", span=(len(prefix) + 1, len(text)))
    return spelled.also(Key(value, "bytes", how="Bech32-decoded"))


def _checksum(prefix: str, values: list[int]) -> int:
    check = 1
    for value in [*(ord(c) >> 5 for c in prefix), 0, *(ord(c) & 31 for c in prefix), *values]:
        overflow, check = check >> 25, (check & 0x1FFFFFF) << 5 ^ value
        for bit, term in enumerate(_GENERATOR):
            check ^= term * (overflow >> bit & 1)
    return check


def decode_base58(text: str) -> bytes:
    """Empty unless the text is in Base58 and long enough for a key."""
    if not _BASE58.fullmatch(text):
        return b""
    number = sum(_BASE58_DIGITS.index(c) * 58**place for place, c in enumerate(reversed(text)))
    zeros = len(text) - len(text.lstrip("1"))
    return number.to_bytes(zeros + (number.bit_length() + 7) // 8)


def _from_base58(text: str) -> Key | None:
    """Bitcoin's wallet import format, or an extended key (BIP 32)."""
    data = decode_base58(text)
    payload = data[:-4]
    if hashlib.sha256(hashlib.sha256(payload).digest()).digest()[:4] != data[-4:]:
        return None
    if len(payload) == 78 and payload[45]:
        raise Unusable(ONLY_PUBLIC)
    if len(payload) not in (33, 34, 78):
        return None
    scalar = payload[46:] if len(payload) == 78 else payload[1:33]
    # An extended key starts with the same 45 bytes as its public one, which fill 62 digits.
    spelled = Key(text.encode(), "passphrase", span=(62 * (len(payload) == 78), len(text)))
    return spelled.also(Key(scalar, "ec-scalar", how="Base58-decoded"))
