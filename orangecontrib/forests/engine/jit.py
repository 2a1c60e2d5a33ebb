"""How kernels are compiled and cached.

Kernels release the GIL and run from a thread pool. numba's own `parallel=True` is never used:
two widgets calling it at once abort the process under the `workqueue` threading layer.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without its runtime numba neither allocates nor counts references, which would otherwise cost
# more than the work in a small node. So callers hand in every array.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

# numba notices edits to a kernel's own file only, not to the helpers that it inlines.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]

# numba tests a signed index for being negative on every access, so hot counters are unsigned.
unsigned: Any = numba.uint64
signed: Any = numba.int64


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_DIGEST}"
    compiler = numba.njit(nogil=True, cache=True, no_cfunc_wrapper=True, **_OPTIONS)
    try:
        return cast(Function, compiler(function))
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        _cache_in_temporary_folder()
        return cast(Function, compiler(function))


def inlined(function: Function) -> Function:
    """Make a function available to kernels."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def inlined_sum(function: Function) -> Function:
    """As `inlined`, for a sum whose terms may be added in any order, and so in vectors."""
    compiler = register_jitable(forceinline=True, fastmath={"reassoc", "nsz"}, **_OPTIONS)
    return cast(Function, compiler(function))


def _cache_in_temporary_folder() -> None:
    folder = tempfile.mkdtemp(prefix="orange-forests-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    # The variable lets the child process that compiles in the background fill the same folder.
    os.environ["NUMBA_CACHE_DIR"] = folder
    numba.config.reload_config()


@intrinsic
def _add_four(_context: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)

        def row(position: int) -> Any:
            array = context.make_array(signature.args[position])(context, builder, args[position])
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [args[position + 1]])

        total = builder.fadd(builder.load(row(0), align=8), builder.load(row(2), align=8))
        builder.store(total, row(0), align=8)

    return numba.void(target, numba.uint64, source, numba.uint64), generate


#: `add_four(a, i, b, j)` is `a[i] += b[j]` for rows of four float64, as one vector instruction.
add_four: Any = _add_four


@intrinsic
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        builder.load_atomic(address, "monotonic", 1)  # a load that the optimiser must keep

    return numba.void(array, numba.int64), generate


#: `prefetch(a, i)` brings `a[i]` into the cache.
prefetch: Any = _prefetch
