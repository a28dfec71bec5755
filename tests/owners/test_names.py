# SPDX-License-Identifier: MIT
"""Names from the examined machine, and the memory that they are read from."""

import base64
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keytrace.model.secret import Secret
from keytrace.scanners.images.image import extent_of
from keytrace.scanners.images.physical import PhysicalMemory, Unreadable
from keytrace.scanners.owners.names import Names

KEY = random.Random(1).randbytes(32)
SECRETS = [Secret("key", KEY, "aes"), Secret("words", b"correct horse battery", "passphrase")]


@pytest.mark.parametrize(
    "name",
    ["cryptsetup", "/usr/lib/x86_64-linux-gnu/libcrypto.so.3", "kmalloc-1k", "/home/zoë/KeePassXC"],
)
def test_ordinary_name_is_shown(name):
    assert Names(SECRETS).show(name.encode()) == name


@pytest.mark.parametrize(
    "name",
    [
        KEY[:15],
        b"/tmp/" + KEY.hex()[9:15].encode(),
        KEY[::-1].hex().upper()[:6].encode(),
        base64.b64encode(KEY)[3:9],
        b"horse batt",
        b"title\x1b]0;x\x07",
    ],
)
def test_name_that_quotes_a_secret_or_is_not_text_is_withheld(name):
    assert Names(SECRETS).show(name) == "<withheld>"


@pytest.mark.parametrize("text", [KEY.hex(), KEY.hex(":"), base64.b64encode(KEY).decode()])
def test_what_looks_like_a_key_is_withheld_though_none_was_declared(text):
    shown = Names([]).show(f"/keys.d/{text}.bin".encode())
    assert shown.startswith("/keys.") and shown.endswith(".bin")
    assert not any(text[at : at + 6] in shown for at in range(len(text) - 5))


@given(st.lists(st.tuples(st.integers(0, 23), st.integers(1, 12)), max_size=8))
def test_later_extent_replaces_an_earlier_one(spans):
    unit, plain, extents = 1024, {}, []
    for number, (start, count) in enumerate(spans):
        units = {at: bytes([number, at]) * (unit // 2) for at in range(start, start + count)}
        extents.append(extent_of(b"".join(units.values()), start * unit))
        plain |= units
    memory = PhysicalMemory(extents)
    for first in range(0, 36, 4):
        page = [plain.get(at) for at in range(first, first + 4)]
        if all(page):
            assert memory.read(first * unit, 4 * unit) == b"".join(page)
        else:
            with pytest.raises(Unreadable):
                memory.read(first * unit, 1)
