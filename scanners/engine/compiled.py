# SPDX-License-Identifier: MIT
"""How the hot loops are compiled, and the machine operations that Numba has no name for."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from keytrace.scanners.engine.arrays import Array
from keytrace.scanners.engine.code_cache import CodeCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counts, which are atomic and would
# cost more than the work in the small functions.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = CodeCache(function)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Let kernels call a function."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Function) -> Function:
    """Let kernels call a function that is too hot for a call."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def _loader(result: Any) -> Callable[[Array, Any], Any]:
    def load(_: Any, data: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            base = context.make_array(data)(context, builder, arguments[0]).data
            pointer = builder.gep(base, [arguments[1]], inbounds=True)
            wide = context.get_value_type(result).as_pointer()
            return builder.load(builder.bitcast(pointer, wide), align=1)

        return result(data, types.intp), generate

    return cast(Callable[[Array, Any], Any], intrinsic(load))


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
