# SPDX-License-Identifier: MIT
"""Key files as people have them. What a file is, is told from its content.

A file that is misread makes every scan clean. So every reading that fits is traced, and a file that
is not understood is refused. No message quotes any part of a file.
"""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from keytrace.errors import KeytraceError
from keytrace.model.secret import Secret
from keytrace.scanners.keyfile import binary, private_key, text
from keytrace.scanners.keyfile.key import KIND_BY_SIZE, Key, Unusable, key_of_size
from keytrace.text import printable, require_secret_file

MAX_FILE_SIZE = 1 << 20

log = logging.getLogger(__name__)


def read_key_file(path: str | os.PathLike[str]) -> Secret:
    """Read a key, named after the file without its suffix, and log how it was read."""
    path = Path(path)
    try:
        require_secret_file(path, "the key file")
    except FileNotFoundError as missing:
        raise KeytraceError(str(missing)) from None
    shown = printable(str(path))
    try:
        with path.open("rb") as file:
            key = _parse(file.read(MAX_FILE_SIZE + 1))
    except OSError as error:
        raise KeytraceError(
            f"cannot read the key file {shown}: {error.strerror}. Check its path and permissions."
        ) from error
    except Unusable as problem:
        raise KeytraceError(f"the key file {shown} {problem}") from None
    log.info("read the key file %s as %s", shown, key.describe())
    return key.named(path.stem)


def read_key_files(paths: Iterable[Path]) -> list[Secret]:
    """Key files of one name in different folders are told apart by their paths."""
    secrets = {path: read_key_file(path) for path in paths}
    names = Counter(secret.name for secret in secrets.values())
    return [
        secret if names[secret.name] == 1 else replace(secret, name=str(path))
        for path, secret in secrets.items()
    ]


def _parse(data: bytes) -> Key:
    if len(data) > MAX_FILE_SIZE:
        raise Unusable(
            f"is over {MAX_FILE_SIZE >> 20} MiB, which is too large for a key. "
            "Check that the image and the key file were not swapped."
        )
    encoding = json.detect_encoding(data)
    content = data.decode(encoding, errors="replace")
    is_text = not text.NOT_TEXT.search(content)
    if is_text and _is_surely_text(content, encoding, len(data)):
        key = text.parse(content)
        is_all_secret = key.value == data.strip() and not key.span
        is_raw_too = is_all_secret and len(data) in KIND_BY_SIZE
        return key.also(key_of_size(data, "raw bytes")) if is_raw_too else key
    key = private_key.from_bytes(data) or text.from_tool_output(content) or _raw(data, content)
    if is_text and not encoding.endswith(("-le", "-be")):
        return key.also(Key(content.strip().encode(), "passphrase", how=encoding.upper()))
    return key


def _is_surely_text(content: str, encoding: str, size: int) -> bool:
    """A raw key all but never passes for UTF-8, but random bytes often do for UTF-16."""
    if encoding.startswith("utf-8") or len(re.findall("[\0-\xff]", content)) > len(content) / 2:
        return True
    has_byte_order_mark = not encoding.endswith(("-le", "-be"))
    return has_byte_order_mark and (size not in KIND_BY_SIZE or content.endswith("\n"))


def _raw(data: bytes, content: str) -> Key:
    binary.refuse_container(data)
    # Stray zeros at the start make ASCII pass for UTF-16 or UTF-32.
    for reading in (content, data.decode("latin-1")):
        text.refuse_stray_key(reading)
    binary.refuse_text(data)
    if len(data) > text.MAX_PASSPHRASE_SIZE:
        raise Unusable(f"has over {text.MAX_PASSPHRASE_SIZE:,} bytes. Of such a key, give a part.")
    if len(data) not in KIND_BY_SIZE:
        for bare in (data.removesuffix(b"\n"), data.removesuffix(b"\r\n")):
            if len(bare) in KIND_BY_SIZE:
                return private_key.from_bytes(bare) or key_of_size(bare, "raw bytes and a newline")
    return key_of_size(data, "raw bytes")
