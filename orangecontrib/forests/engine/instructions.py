"""What kernels can call besides numba's own functions, written as LLVM's instructions.

Kernels import these names from `lanes` and `jit`, which spare them importing numba before they run.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.cpython.unsafe import numbers
from numba.extending import lower_builtin, models, register_model, type_callable

from .lanes import LANES, WIDE_LANES

leading_zeros, trailing_zeros = numbers.leading_zeros, numbers.trailing_zeros

_INDEX = ir.IntType(32)
#: For each set of lanes, the order that puts them first, in three bits a lane.
_ORDERS = [
    sum(lane << 3 * place for place, lane in enumerate(sorted(range(LANES), key=lambda lane: not chosen >> lane & 1)))
    for chosen in range(2**LANES)
]


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


class _Call:
    """One use of an operation, for which to write instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.dtype = signature.args, getattr(signature.return_type, "dtype", signature.return_type)
        self.count = next((k.count for k in (signature.return_type, *self.kinds) if isinstance(k, Lanes)), LANES)

    def vector(self, dtype: Any) -> Any:
        return self.context.get_value_type(Lanes(dtype, self.count))

    def lanes(self, place: int, dtype: Any) -> Any:
        """An argument as lanes. A number is repeated."""
        if isinstance(self.kinds[place], Lanes):
            return self.values[place]
        return self.repeat(self.context.cast(self.builder, self.values[place], self.kinds[place], dtype))

    def repeat(self, number: Any) -> Any:
        first = self.builder.insert_element(ir.VectorType(number.type, self.count)(None), number, _INDEX(0))
        return self.shuffle(first, [0] * self.count)

    def bits(self, place: int) -> Any:
        return self.builder.zext(self.builder.bitcast(self.values[place], ir.IntType(LANES)), ir.IntType(64))

    def shuffle(self, lanes: Any, sources: list[int]) -> Any:
        """Sources past the last lane give zeros."""
        return self.builder.shuffle_vector(lanes, lanes.type(None), _constant(sources))

    def address(self, place: int, index: Any) -> Any:
        array = self.context.make_array(self.kinds[place])(self.context, self.builder, self.values[place])
        return self.builder.gep(array.data, [index], inbounds=True)

    def run(self, place: int) -> Any:
        """The address of the lanes that an array and an index name."""
        index = self.context.cast(self.builder, self.values[place + 1], self.kinds[place + 1], types.intp)
        return self.builder.bitcast(self.address(place, index), self.vector(self.kinds[place].dtype).as_pointer())

    def llvm(self, name: str, returns: Any) -> Any:
        """One of LLVM's functions of the first argument."""
        dtype, lanes = self.kinds[0].dtype, self.values[0]
        name = f"llvm.{name}.v{LANES}{'f' if _is_float(dtype) else 'i'}{dtype.bitwidth}"
        function = get_or_insert_function(self.builder.module, ir.FunctionType(returns, [lanes.type]), name)
        return self.builder.call(function, [lanes])


def _constant(values: Sequence[int]) -> Any:
    return ir.VectorType(_INDEX, len(values))(list(values))


def _is_float(dtype: Any) -> bool:
    return isinstance(dtype, types.Float)


def _define(name: Any, returns: Callable[..., Any], write: Callable[[_Call], Any], *accepted: Any) -> None:
    type_callable(name)(lambda _context: returns)
    lower_builtin(name, *accepted)(lambda *call: write(_Call(*call)))


def _operation(returns: Callable[..., Any]) -> Callable[[Callable[[_Call], Any]], Any]:
    """Make a function that kernels can call. `returns` gives its type from those of its arguments."""

    def define(write: Callable[[_Call], Any]) -> Any:
        _define(write, returns, write, types.VarArg(types.Any))
        return write

    return define


@_operation(lambda array, start: Lanes(array.dtype))
def load(call: _Call) -> Any:
    """`array[start : start + LANES]`, of a contiguous array."""
    return call.builder.load(call.run(0), align=1)


@_operation(lambda array, start: Lanes(array.dtype, WIDE_LANES))
def load_wide(call: _Call) -> Any:
    """As `load`, for WIDE_LANES numbers. They take the operators and `store`."""
    return call.builder.load(call.run(0), align=1)


@_operation(lambda array, index: types.none)
def prefetch(call: _Call) -> Any:
    """Bring `array[index]` into the cache."""
    address = call.builder.bitcast(call.address(0, call.values[1]), ir.IntType(8).as_pointer())
    call.builder.load_atomic(address, "monotonic", 1)  # a load that the optimiser must keep
    return call.context.get_dummy_value()


@_operation(lambda array, start, lanes: types.none)
def store(call: _Call) -> Any:
    """`array[start : start + LANES] = lanes`, which may also be one number."""
    call.builder.store(call.lanes(2, call.kinds[0].dtype), call.run(0), align=1)
    return call.context.get_dummy_value()


@_operation(lambda array, indices, start: Lanes(array.dtype))
def take(call: _Call) -> Any:
    """`array[indices[start : start + LANES]]`, for unsigned 32-bit indices."""
    builder, lanes = call.builder, call.vector(call.dtype)(None)
    for lane in range(LANES):
        index = builder.load(call.address(1, builder.add(call.values[2], call.values[2].type(lane))))
        value = builder.load(call.address(0, builder.zext(index, ir.IntType(64))))
        lanes = builder.insert_element(lanes, value, _INDEX(lane))
    return lanes


@_operation(lambda number: Lanes(number))
def repeat(call: _Call) -> Any:
    return call.lanes(0, call.dtype)


@_operation(lambda condition, lanes, otherwise: lanes)
def where(call: _Call) -> Any:
    return call.builder.select(call.values[0], call.values[1], call.lanes(2, call.dtype))


@_operation(lambda lanes, dtype: Lanes(dtype.instance_type))
def convert(call: _Call) -> Any:
    """As `astype`, to integers that are not negative."""
    source = call.kinds[0].dtype
    narrows = call.dtype.bitwidth < getattr(source, "bitwidth", 1)
    instruction = "fptosi" if _is_float(source) else "trunc" if narrows else "zext"
    return getattr(call.builder, instruction)(call.values[0], call.vector(call.dtype))


@_operation(lambda lanes, dtype: Lanes(dtype.instance_type))
def view(call: _Call) -> Any:
    return call.builder.bitcast(call.values[0], call.vector(call.dtype))


@_operation(lambda count: Lanes(types.boolean))
def first_lanes(call: _Call) -> Any:
    """True in so many lanes."""
    return call.builder.icmp_signed("<", _constant(range(LANES)), call.lanes(0, types.int32))


@_operation(lambda conditions: types.int64)
def count(call: _Call) -> Any:
    return call.builder.ctpop(call.bits(0))


@_operation(lambda lanes, conditions: lanes)
def pack(call: _Call) -> Any:
    """The lanes where the condition holds, followed by the others."""
    builder, packed = call.builder, call.values[0]
    orders = call.context.insert_unique_const(builder.module, "orders", ir.ArrayType(_INDEX, 2**LANES)(_ORDERS))
    order = call.repeat(builder.load(builder.gep(orders, [_INDEX(0), call.bits(1)])))
    sources = builder.and_(builder.lshr(order, _constant(range(0, 3 * LANES, 3))), _constant([7] * LANES))
    for lane in map(_INDEX, range(LANES)):  # LLVM makes one instruction of this
        value = builder.extract_element(call.values[0], builder.extract_element(sources, lane))
        packed = builder.insert_element(packed, value, lane)
    return packed


@_operation(lambda lanes: lanes)
def sums_to_end(call: _Call) -> Any:
    """Each lane of integers plus all that follow it."""
    lanes = call.values[0]
    for step in (1, 2, 4):
        lanes = call.builder.add(lanes, call.shuffle(lanes, [lane + step for lane in range(LANES)]))
    return lanes


@_operation(lambda lanes: lanes)
def repeat_first(call: _Call) -> Any:
    return call.shuffle(call.values[0], [0] * LANES)


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[..., Any]:
    return lambda builder, dtype, a, b: getattr(builder, on_floats if _is_float(dtype) else on_integers)(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: (builder.fcmp_ordered if _is_float(dtype) else builder.icmp_signed)(sign, a, b)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_comparison(sign)(builder, dtype, a, b), a, b)


def _across(combine: Callable[..., Any]) -> Any:
    """A function that reduces lanes to a number, in the same order on every processor."""

    def write(call: _Call) -> Any:
        lanes = call.values[0]
        for step in (4, 2, 1):
            others = call.shuffle(lanes, [lane ^ step for lane in range(LANES)])
            lanes = combine(call.builder, call.dtype, lanes, others)
        return call.builder.extract_element(lanes, _INDEX(0))

    return _operation(lambda lanes: lanes.dtype)(write)


def _define_operator(name: Any, combine: Callable[..., Any], gives: Any = None) -> None:
    def returns(a: Any, b: Any) -> Any:
        fits = isinstance(a, Lanes) and (a == b or isinstance(b, types.Number))
        return Lanes(gives or a.dtype, a.count) if fits else None

    def write(call: _Call) -> Any:
        dtype = call.kinds[0].dtype
        return combine(call.builder, dtype, call.values[0], call.lanes(1, dtype))

    _define(name, returns, write, Lanes, types.Any)


_ARITHMETIC = {
    "add": _arithmetic("add", "fadd"),
    "sub": _arithmetic("sub", "fsub"),
    "mul": _arithmetic("mul", "fmul"),
    "truediv": _arithmetic("", "fdiv"),
    "and": _arithmetic("and_"),
    "or": _arithmetic("or_"),
    "xor": _arithmetic("xor"),
    "lshift": _arithmetic("shl"),
    "rshift": _arithmetic("lshr"),
}
for _name, _combine in _ARITHMETIC.items():
    _define_operator(getattr(operator, f"__{_name}__"), _combine)
    _define_operator(getattr(operator, f"__i{_name}__"), _combine)
for _name, _sign in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define_operator(getattr(operator, _name), _comparison(_sign), types.boolean)
_define_operator(max, _choice(">"))
_define_operator(min, _choice("<"))
_define(abs, lambda a: a if isinstance(a, Lanes) else None, lambda call: call.llvm("fabs", call.values[0].type), Lanes)

total, union = _across(_ARITHMETIC["add"]), _across(_ARITHMETIC["or"])
largest, smallest = _across(_choice(">")), _across(_choice("<"))
