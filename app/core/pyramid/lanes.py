"""A value of 32 floats for kernels, which LLVM maps to the vector registers of any processor.

The pyramid's inner loops are a few dozen elements long. numba's automatic vectorizer spends more on entering
such a loop than on running it, so the kernels name their vectors themselves.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from app.core.arrays import Singles

LANES = 32
_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FLAGS = ("contract", "reassoc", "arcp", "nsz", "afn")


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded(array: Any, value: float = 0.0) -> Singles:
    """A float32 copy whose last axis is a whole number of vectors."""
    length = array.shape[-1]
    result = np.full((*array.shape[:-1], -(-length // LANES) * LANES), value, dtype=np.float32)
    result[..., :length] = array
    return result


def aligned(array: Singles) -> Singles:
    """A copy that starts on a cache line, so that no vector straddles two."""
    buffer = np.empty(array.size + LANES, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    copy = buffer[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_VECTOR, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=_FLAGS)


def _emitter(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, value, kind) for value, kind in pairs))

    return generate


def _unary(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    return intrinsic(lambda _, value: (result(value), _emitter(emit)))


def _binary(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    return intrinsic(lambda _, left, right: (result(left, right), _emitter(emit)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, index_kinds = signature.args[:2]
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kinds, strict=True)
    index = [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]
    array = context.make_array(kind)(context, builder, arguments[0])
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, kind, array, index), _VECTOR.as_pointer()
    )


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_VECTOR)

    return (_LANES(array, index), generate) if (array.dtype, array.layout) == (types.float32, "C") else None


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _as_vector(context, builder, arguments[2], value)
        builder.store(vector, _address(context, builder, signature, arguments), align=4)

    fits = (array.dtype, array.layout) == (types.float32, "C")
    return (types.void(array, index, value), generate) if fits else None


# `load(array, (i, j))` is `array[i, j : j + LANES]`. Elsewhere a number stands for LANES copies of itself.
load = intrinsic(_load)
store = intrinsic(_store)
repeat = _unary(lambda _, value: value)
count_from = _unary(
    lambda builder, first: builder.fadd(first, ir.Constant(_VECTOR, [*map(float, range(LANES))]))
)
magnitude = _unary(lambda builder, value: _call(builder, "fabs", _VECTOR, value))
root = _unary(lambda builder, value: _call(builder, "sqrt", _VECTOR, value))
total = _unary(
    lambda builder, value: _call(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(0), value), types.float32
)
least = _unary(lambda builder, value: _call(builder, "vector.reduce.fmin", _FLOAT, value), types.float32)
lesser = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
greater = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
# 1 where the first is less than the second, else 0.
below = _binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), _VECTOR))

# The same test, as one bit for each lane.
bits_below = _binary(
    lambda builder, a, b: builder.zext(
        builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES)), ir.IntType(64)
    ),
    types.int64,
)
count_bits = intrinsic(
    lambda _, bits: (bits(bits), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0]))
)


def _define(instruction: str, *operators: Any) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS))
    for each in operators:
        overload(each)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
