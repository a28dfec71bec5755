# SPDX-License-Identifier: MIT
"""Key files as people have them. What a file is, is told from its content.

A file that is misread makes every scan clean, so one that could be read two ways is refused.
No message quotes any part of a file.
"""

import json
import os
import re
import unicodedata
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.scanners.keyfile import base64_text, dm_crypt, hex_text, private_key
from keytrace.scanners.keyfile.key import KIND_BY_SIZE, Key, Unusable, key_of_size
from keytrace.secret import Secret

MAX_FILE_SIZE = 1 << 20
MAX_PASSPHRASE_SIZE = 8192
PASSPHRASE_LABEL = "passphrase:"

_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\x7f\ufffd]")


def read_key_file(path: str | os.PathLike[str]) -> Secret:
    """Read a key, named after the file without its suffix."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            key = _parse(file.read(MAX_FILE_SIZE + 1))
    except OSError as error:
        if hex_text.holds_key(path.name):
            raise KeytraceError(
                "the key file's name looks like a key itself. Put the key in a file and name that."
            ) from None
        raise KeytraceError(
            f"cannot read the key file {path}: {error.strerror}. Check its path and permissions."
        ) from error
    except Unusable as problem:
        raise KeytraceError(f"the key file {path} {problem}") from None
    return Secret(path.stem, key.value, key.kind, key.derived)


def _parse(data: bytes) -> Key:
    if len(data) > MAX_FILE_SIZE:
        raise Unusable(
            f"is over {MAX_FILE_SIZE >> 20} MiB, which is too large for a key. "
            "Check that the image and the key file were not swapped."
        )
    encoding = json.detect_encoding(data)
    text = data.decode(encoding, errors="replace")
    if _is_text(text, encoding, len(data)):
        return _from_text(text)
    if key := private_key.from_der(data):
        return key
    return _from_tool_output(text) or _from_bytes(data, text)


def _is_text(text: str, encoding: str, size: int) -> bool:
    """A raw key all but never passes for UTF-8, but random bytes often do for UTF-16."""
    if _NOT_TEXT.search(text):
        return False
    if encoding.startswith("utf-8") or text.isascii():
        return True
    has_byte_order_mark = not encoding.endswith(("-le", "-be"))
    return has_byte_order_mark and (size not in KIND_BY_SIZE or text.endswith("\n"))


def _from_tool_output(text: str) -> Key | None:
    return private_key.from_pem(text) or dm_crypt.from_luks_dump(text) or dm_crypt.from_table(text)


def _from_text(text: str) -> Key:
    if text.startswith(PASSPHRASE_LABEL):
        return _passphrase(text.removeprefix(PASSPHRASE_LABEL))
    if key := _from_tool_output(text):
        return key
    if value := hex_text.parse(text):
        return key_of_size(value)
    if decoded := base64_text.parse(text):
        _refuse_if(hex_text.holds_key(text), "hex")
        return private_key.from_der(decoded) or _passphrase(text)
    _refuse_stray_key(text)
    return _passphrase(text)


def _from_bytes(data: bytes, text: str) -> Key:
    # Stray zeros at the start make ASCII pass for UTF-16 or UTF-32.
    for reading in (text, data.decode("latin-1")):
        _refuse_stray_key(reading)
    if len(data) not in KIND_BY_SIZE:
        for bare in (data.removesuffix(b"\n"), data.removesuffix(b"\r\n")):
            if len(bare) in KIND_BY_SIZE:
                return key_of_size(bare)
    return key_of_size(data)


def _refuse_stray_key(text: str) -> None:
    _refuse_if(hex_text.holds_key(text), "hex")
    _refuse_if(base64_text.holds_key(text), "base64")


def _refuse_if(holds_key: bool, notation: str) -> None:
    if holds_key:
        raise Unusable(
            f"looks like a key in {notation}, but has other characters too. Leave only the key in "
            f"it or, if it is a passphrase, start it with `{PASSPHRASE_LABEL}`."
        )


def _passphrase(text: str) -> Key:
    # What is left is part of the passphrase whether or not the space around it was meant.
    if not (text := text.strip()):
        raise Unusable("is empty. Put the key in it, as hex or as raw bytes.")
    if len(text.encode()) > MAX_PASSPHRASE_SIZE:
        raise Unusable(
            f"is text of over {MAX_PASSPHRASE_SIZE:,} bytes. Of such a passphrase, give a part."
        )
    derived = {}
    # Text that decodes to a key may be meant either way, so both are traced.
    decoded = base64_text.parse(text)
    if decoded and (len(decoded) in KIND_BY_SIZE or base64_text.holds_key(text)):
        derived["base64-decoded"] = decoded
        if len(decoded) not in KIND_BY_SIZE:
            derived |= base64_text.shifted_readings(text)
    if (as_typed := unicodedata.normalize("NFKC", text)) != text:
        derived["normalised"] = as_typed.encode()
    return Key(text.encode(), "passphrase", derived)
