"""Many integers at once, for kernels: LLVM's own vectors, with Python's bitwise operators."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDE_LANES = 128

_VECTOR = ir.VectorType(ir.IntType(16), WIDE_LANES)


class _Wide(types.Type):
    pass


_WIDE = _Wide("WideLanes")


@register_model(_Wide)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, wide: _Wide) -> None:
        super().__init__(manager, wide, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


@intrinsic
def load_wide(_context: Any, array: Any, start: Any) -> Any:
    return _WIDE(array, types.intp), lambda *call: call[1].load(_address(*call), align=1)


@intrinsic
def store(_context: Any, array: Any, start: Any, lanes: Any) -> Any:
    def write(*call: Any) -> None:
        call[1].store(call[3][2], _address(*call), align=1)

    return types.void(array, types.intp, lanes), write


def _define(name: Any, instruction: str) -> None:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        other = values[1]
        if signature.args[1] != _WIDE:
            number = context.cast(builder, other, signature.args[1], types.uint16)
            first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
            other = builder.shuffle_vector(first, _VECTOR(None), ir.VectorType(ir.IntType(32), WIDE_LANES)(None))
        return getattr(builder, instruction)(values[0], other)

    type_callable(name)(lambda _context: lambda a, b: a if a == _WIDE else None)
    lower_builtin(name, _Wide, types.Any)(write)


for _name, _instruction in {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "lshr"}.items():
    _define(getattr(operator, f"__{_name}__"), _instruction)
    _define(getattr(operator, f"__i{_name}__"), _instruction)
