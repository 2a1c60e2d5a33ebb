"""Writing files so that a failure leaves no half file and spares the old one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..engine.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to. On success it, and any file written beside it, moves into place."""
    path = Path(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
            yield Path(folder, path.name)
            for written in Path(folder).iterdir():
                written.replace(path.parent / written.name)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
