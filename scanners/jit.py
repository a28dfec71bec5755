# SPDX-License-Identifier: MIT
"""How the hot loops are compiled, and the machine operations that Numba has no name for.

Only this file uses private parts of Numba. They are why pyproject.toml has an upper bound on it.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils, serialize, types
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without reference counts. They are atomic: with
# them, 64 MiB that is full of the key takes 1.7 CPU seconds to scan, and without them 0.85.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_DIGEST_SIZE = 32
_SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
).digest()


def compiled(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _CodeCache(function)
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Let compiled code call a function."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Let compiled code call a function that is too hot for a call."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class _CodeCache(FunctionCache):
    """Keeps compiled code on disk, in the folder that Numba would use.

    Numba's own cache runs whatever its files hold, damaged or not, fails on a full disk, and misses
    a change to a callee in another file. It also loads the whole compiler just to read code back,
    which adds 0.1 CPU seconds to a scan of 0.55.

    Here a file holds a digest and then the code, so a torn or stale one only counts as missing.
    """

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
        return Path(self.cache_path, f"{self._function_name}-{suffix}.code")


def _digest(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(_SOURCES + path.name.encode() + code).digest()


def _loader(result: Any) -> Callable[[np.ndarray, Any], Any]:
    def load(_: Any, data: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            base = context.make_array(data)(context, builder, arguments[0]).data
            pointer = builder.gep(base, [arguments[1]], inbounds=True)
            wide = context.get_value_type(result).as_pointer()
            return builder.load(builder.bitcast(pointer, wide), align=1)

        return result(data, types.intp), generate

    return cast(Callable[[np.ndarray, Any], Any], intrinsic(load))


def _unary(operation: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    def apply(_: Any, value: Any) -> Any:
        return value(value), lambda _, builder, __, arguments: operation(builder, arguments[0])

    return cast(Callable[[Any], Any], intrinsic(apply))


# Unaligned loads from a byte array, with no check of bounds or of the index's sign.
load8 = _loader(types.uint8)
load32 = _loader(types.uint32)
load64 = _loader(types.uint64)

popcount = _unary(lambda builder, value: builder.ctpop(value))
byte_swap = _unary(lambda builder, value: builder.bswap(value))
trailing_zeros = _unary(lambda builder, value: builder.cttz(value, cgutils.false_bit))
