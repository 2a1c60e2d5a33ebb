"""The `orange-forests` command. It is thin, like the widgets."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .arguments import parse


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    # Orange takes a second to import, which --help and usage errors need not wait for.
    with _without_collecting():
        from ..engine.errors import InputError
        from . import predicting, spark, training

    for stream in (sys.stdout, sys.stderr):  # a Windows pipe cannot encode every name
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    local = {"extract": training.extract, "train": training.train, "predict": predicting.predict}
    on_spark = {"train": spark.train, "predict": spark.predict}
    try:
        (on_spark if spark.is_asked_for(options) else local)[options.command](options)
    except (InputError, OSError) as refusal:
        return _failed(str(refusal), 1)
    except MemoryError:
        return _failed("Not enough memory. Use fewer rows, variables or trees, or close other programs.", 1)
    except KeyboardInterrupt:
        return _failed("Cancelled.", 130)
    return 0


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Looking for garbage among the libraries' objects, then and at exit, would take a third of a short command."""
    is_first_import = "Orange" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_first_import:
            gc.freeze()
        gc.enable()


def _failed(message: str, status: int) -> int:
    print(f"orange-forests: {message}", file=sys.stderr)
    return status
