"""Vectors of float64 for Numba kernels, and exact modular arithmetic on them.

Residues are integers held in float64. A fused multiply-add recovers the low half of a product, so
modular multiplication needs no 64-bit integer multiplier. A vector is one *quad* of four values,
or two with AVX-512. LLVM lowers it to whatever the processor has, with the same results everywhere.

`load` and `store` index an array as if it were flat, and check no bounds: callers check shapes.
"""

import hashlib
import operator
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from veilmatch_core.ring.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])
Vector = Any
Array = Any

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(_FEATURES.split(","))
"""These are the instruction sets that kernels are compiled for, in LLVM's spelling."""

QUAD = 4
WIDTH = 8 if "+avx512f" in FEATURES else QUAD
_QUADS = range(WIDTH // QUAD)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INT32 = ir.IntType(32)

# Numba notices a change to a kernel's own file, but not to the files whose code it inlines.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_REVISION = hashlib.sha256(_SOURCES).hexdigest()[:8]


def reads(dtype: str, ndim: int) -> Any:
    """Returns the type of a contiguous array that a kernel only reads."""
    return types.Array(getattr(types, dtype), ndim, "C", readonly=True)


def writes(dtype: str, ndim: int) -> Any:
    """Returns the type of a contiguous array that a kernel writes to."""
    return types.Array(getattr(types, dtype), ndim, "C")


def kernel(*arguments: Any) -> Callable[[F], F]:
    """Returns a decorator that compiles for these types at import, to run without the GIL."""

    def compile_now(function: F) -> F:
        function.__qualname__ += f"_{_REVISION}"
        compiled = njit(nogil=True, error_model="numpy")(function)
        with suppress(RuntimeError):  # No folder is writable, so every start compiles.
            compiled._cache = KernelCache(function)
        compiled.compile(types.void(*arguments))
        compiled.disable_compile()
        return cast(F, compiled)

    return compile_now


def inlined(function: F) -> F:
    """Marks a function as a step of a kernel, which is compiled into each kernel that calls it."""
    return cast(F, njit(forceinline=True, error_model="numpy", _nrt=False)(function))


@njit(error_model="numpy")  # type: ignore[untyped-decorator]
def scratch(rows: int, length: int) -> Array:
    """Returns room for a kernel's float64 values, in which no vector straddles two cache lines."""
    room = np.empty(rows * length + WIDTH)
    skipped = -np.int64(room.ctypes.data // 8) % WIDTH
    return room[skipped : skipped + rows * length].reshape(rows, length)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Vector")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(definition))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, width: int = WIDTH) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    element = context.get_data_type(signature.args[0].dtype)
    pointer = builder.gep(array.data, [arguments[1]])
    return builder.bitcast(pointer, ir.VectorType(element, width).as_pointer())


def _quad_addresses(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    """Returns an address for each quad of a vector, given an array, an index and a stride."""
    array, index, stride = arguments[:3]
    indices = (builder.add(index, builder.mul(stride, stride.type(quad))) for quad in _QUADS)
    return [_address(context, builder, signature, (array, at), width) for at in indices]


def _call(builder: Any, name: str, arguments: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, arguments)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, len(order)), order))


@_instruction
def load(_: Any, array: Any, index: Any) -> Any:
    """Returns a vector of a float64 or signed integer array, from this index on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, signature, arguments), align=1)
        return values if array.dtype == types.float64 else builder.sitofp(values, _DOUBLES)

    return _VECTOR(array, types.intp), generate


@_instruction
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Writes the vector into a float64 array, or an int32 array that can hold its values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = arguments[2]
        if array.dtype != types.float64:
            values = builder.fptosi(values, ir.VectorType(_INT32, WIDTH))
        builder.store(values, _address(context, builder, signature, arguments), align=1)

    return types.void(array, types.intp, _VECTOR), generate


@_instruction
def load_quads(_: Any, array: Any, index: Any, stride: Any) -> Any:
    """Returns the vector whose quad i lies at index + i * stride in a float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _quad_addresses(context, builder, signature, arguments, QUAD)
        quads = [builder.load(address, align=1) for address in addresses]
        return _shuffle(builder, quads[0], quads[-1], list(range(WIDTH)))

    return _VECTOR(array, types.intp, types.intp), generate


@_instruction
def store_quads(_: Any, array: Any, index: Any, stride: Any, vector: Any) -> Any:
    """Writes the vector to where `load_quads` reads it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = arguments[3]
        for i, address in enumerate(_quad_addresses(context, builder, signature, arguments, QUAD)):
            quad = _shuffle(builder, values, values, list(range(QUAD * i, QUAD * (i + 1))))
            builder.store(quad, address, align=1)

    return types.void(array, types.intp, types.intp, _VECTOR), generate


@_instruction
def splat_quads(_: Any, array: Any, index: Any, stride: Any) -> Any:
    """Returns the vector whose quad i is four times the float64 at index + i * stride."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _quad_addresses(context, builder, signature, arguments, 1)
        values = [builder.load(address, align=1) for address in addresses]
        return _shuffle(builder, values[0], values[-1], [i // QUAD for i in range(WIDTH)])

    return _VECTOR(array, types.intp, types.intp), generate


@_instruction
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Tells the processor that this element is read soon. It may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.intp), generate


@_instruction
def splat(_: Any, value: Any) -> Any:
    """Returns the vector that holds this value in every place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = builder.insert_element(ir.Constant(_DOUBLES, None), arguments[0], _INT32(0))
        return _shuffle(builder, one, one, [0] * WIDTH)

    return _VECTOR(types.float64), generate


@_instruction
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Returns a * b + c, rounded once."""
    return _VECTOR(a, b, c), lambda _, builder, __, arguments: _call(builder, "fma", arguments)


@_instruction
def rint(_: Any, a: Any) -> Any:
    """Returns each value rounded to the nearest integer."""
    return _VECTOR(a), lambda _, builder, __, arguments: _call(builder, "rint", arguments)


@_instruction
def floor(_: Any, a: Any) -> Any:
    """Returns each value rounded down."""
    return _VECTOR(a), lambda _, builder, __, arguments: _call(builder, "floor", arguments)


@_instruction
def negated(_: Any, a: Any) -> Any:
    """Returns each value with its sign changed."""
    return _VECTOR(a), lambda _, builder, __, arguments: builder.fneg(arguments[0])


@_instruction
def transposed(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Returns the columns of the matrix with these four rows, for each quad on its own."""

    def generate(context: Any, builder: Any, signature: Any, rows: Any) -> Any:
        def mix(x: Any, y: Any, order: list[int]) -> Any:
            return _shuffle(builder, x, y, [QUAD * quad + i for quad in _QUADS for i in order])

        zips = [[i, WIDTH + i, i + 2, WIDTH + i + 2] for i in (0, 1)]
        halves = [[i, i + 1, WIDTH + i, WIDTH + i + 1] for i in (0, 2)]
        pairs = [[mix(rows[i], rows[i + 1], order) for i in (0, 2)] for order in zips]
        columns = [mix(x, y, half) for half in halves for x, y in pairs]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_VECTOR, QUAD)(a, b, c, d), generate


def _define(operation: Callable[[Any, Any], Any], name: str) -> None:
    @_instruction
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _VECTOR(a, b), lambda _, builder, __, arguments: getattr(builder, name)(*arguments)

    overload(operation, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if a == b == _VECTOR else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@inlined
def modulus(p: float) -> tuple[Vector, Vector]:
    """Returns a prime as the functions below take it, which is with its reciprocal."""
    return splat(p), splat(1 / p)


@inlined
def centre(a: Vector, p: tuple[Vector, Vector]) -> Vector:
    """Returns a mod p, between -p/2 and p/2. It needs |a| < 2^53."""
    return fma(negated(rint(a * p[1])), p[0], a)


@inlined
def positive(a: Vector, p: tuple[Vector, Vector]) -> Vector:
    """Returns a mod p, between 0 and p - 1. It needs |a| < 2^50."""
    return fma(negated(floor((a + splat(0.5)) * p[1])), p[0], a)


@inlined
def mulmod(a: Vector, b: Vector, p: tuple[Vector, Vector]) -> Vector:
    """Returns a * b mod p, between -2p and 2p, and barely past p/2 for a small a.

    It needs |a * b| < 2^51 * p.
    """
    high, quotient = a * b, rint(a * (b * p[1]))  # A loop computes b / p once if b is constant.
    return fma(negated(quotient), p[0], high) + fma(a, b, negated(high))
