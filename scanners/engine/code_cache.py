# SPDX-License-Identifier: MIT
"""Keeps compiled kernels on disk, in the folder that Numba would use.

Numba's own cache runs whatever its files hold, damaged or not, fails on a full disk, and misses a
change to a callee in another file. It also loads the whole compiler just to read a kernel back.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult

_DIGEST_SIZE = 32
_FOLDERS_WITHOUT_KERNELS = ("images", "keyfile", "owners")


class CodeCache(FunctionCache):
    """A file holds a digest and then the code, so a torn or stale one only counts as missing."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        self._function_name = f"{Path(function.__code__.co_filename).stem}.{function.__name__}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            path = self._path(sig, target_context.codegen())
            stored = path.read_bytes()
            code = stored[_DIGEST_SIZE:]
            if stored[:_DIGEST_SIZE] == _digest(path, code):
                rebuild: Any = CompileResult._rebuild
                return rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # Such code holds addresses of this process.
        assert not data.library.has_dynamic_globals, self._function_name
        path = self._path(sig, data.codegen)
        code = serialize.dumps(data._reduce())  # type: ignore[no-untyped-call]
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_digest(path, code) + code)

    def _path(self, signature: Any, codegen: Any) -> Path:
        kind = repr((signature, codegen.magic_tuple(), sys.version, numba.__version__))
        suffix = hashlib.sha256(kind.encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._function_name}-{suffix}.kernel")


def _digest(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(_SOURCES + path.name.encode() + code).digest()


def _digest_of_sources() -> bytes:
    root = Path(__file__).parents[1]
    sources = (
        source
        for source in sorted(root.rglob("*.py"))
        if source.relative_to(root).parts[0] not in _FOLDERS_WITHOUT_KERNELS
    )
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


_SOURCES = _digest_of_sources()
