# SPDX-License-Identifier: MIT
"""Compiled code is read back from disk only if it is whole."""

import pytest
from numba.core import config

from keytrace.scanners.jit import compiled


def triple(number):
    return 3 * number


def was_loaded():
    function = compiled(triple)
    assert function(14) == 42
    return bool(function.stats.cache_hits)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert not was_loaded() and was_loaded()
    (path,) = tmp_path.rglob("*.code")
    return path


@pytest.mark.parametrize("kept", [0, 100, None], ids=["empty", "cut", "one bit"])
def test_damaged_code_is_compiled_again(stored, kept):
    code = bytearray(stored.read_bytes())
    code[code.index(b"\x7fELF") + 100] ^= 1
    stored.write_bytes(code[:kept])
    assert not was_loaded() and was_loaded()


def test_code_that_cannot_be_stored_still_runs(stored):
    stored.unlink()
    stored.mkdir()
    assert not was_loaded()
