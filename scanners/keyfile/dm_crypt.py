# SPDX-License-Identifier: MIT
"""Volume keys as `cryptsetup luksDump --dump-volume-key` and `dmsetup table --showkeys` print them.

The table line is specified in Linux's Documentation/admin-guide/device-mapper/dm-crypt.rst.
"""

import re

from keytrace.scanners.keyfile.key import Key, Unusable
from keytrace.scanners.keyfile.notations import hex_text

_LUKS_DUMP = re.compile(r"header information|MK dump:")
_CIPHER_FIELD = re.compile(r"Cipher (?:name|mode|chain):\s*(\S+)")
_KEY_BITS = re.compile(r"MK bits:\s*(\d{1,5})\b")
_KEY_DUMP = re.compile(r"MK dump:((?:\s*\b[0-9a-fA-F]{2}\b)*)")
_TABLE_LINE = re.compile(r"\b\d+\s+\d+\s+crypt\s+(\S+)\s+(\S+)(?=\s+\d+\b|\s*\Z)")
_OTHER_TABLE_LINE = re.compile(r"\b\d+ \d+ (?:linear|striped|thin|integrity) |No devices found")

_DUMP_KEY = "Save the output of `cryptsetup luksDump --dump-volume-key DEVICE`."


def from_luks_dump(text: str) -> Key | None:
    if not _LUKS_DUMP.search(text):
        return None
    dumps = _KEY_DUMP.findall(text)
    if len(dumps) > 1:
        raise Unusable(f"holds {len(dumps)} volume keys. Give each a file of its own.")
    if not dumps or not (value := bytes.fromhex("".join(dumps[0].split()))):
        raise Unusable(f"is a LUKS header without its key. {_DUMP_KEY}")
    if (bits := _KEY_BITS.search(text)) and int(bits[1]) != 8 * len(value):
        raise Unusable(f"has {8 * len(value)} of the key's {bits[1]} bits. {_DUMP_KEY}")
    return _for_cipher("-".join(_CIPHER_FIELD.findall(text)) or "aes", value).via("a LUKS dump")


def from_table(text: str) -> Key | None:
    ciphers = {key: cipher for cipher, key in _TABLE_LINE.findall(text)}
    if not ciphers:
        if _OTHER_TABLE_LINE.search(text):
            raise Unusable("is a dmsetup table with no crypt target. Open the volume first.")
        return None
    if len(ciphers) > 1:
        raise Unusable(
            f"holds {len(ciphers)} volume keys. "
            "Give each a file of its own, from `dmsetup table --showkeys NAME`."
        )
    ((digits, cipher),) = ciphers.items()
    if digits.startswith(":"):
        raise Unusable(f"only names a key in the kernel keyring. {_DUMP_KEY}")
    value = hex_text.parse(digits)
    if not value or not any(value):
        raise Unusable("is a dmsetup table with its key hidden. Run dmsetup with --showkeys.")
    return _for_cipher(cipher, value).via("a dmsetup table")


def _for_cipher(cipher: str, value: bytes) -> Key:
    words = re.findall(r"[a-z0-9]+", cipher.lower())
    if "aes" not in words:
        return Key(value, "bytes")
    if "xts" in words and len(value) in (32, 48, 64):
        return Key(value, "xts")
    return Key(value, "aes" if len(value) in (16, 24, 32) else "bytes")
