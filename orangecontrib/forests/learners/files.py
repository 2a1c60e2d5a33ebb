"""Writing files so that a failure leaves no half file and spares the old one."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..engine.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: Path) -> None:
    """A folder named .gdb is a geodatabase, which counts as a file."""
    if not path.parent.is_dir():
        problem = "its folder does not exist"
    elif path.is_dir() and path.suffix.lower() != ".gdb":
        problem = "it is a folder"
    elif not os.access(path.parent, os.W_OK):
        problem = "its folder is read-only"
    elif path.exists() and not os.access(path, os.W_OK):
        problem = "it is read-only"
    else:
        return
    raise InputError(f"Cannot write {path}: {problem}.")


@contextmanager
def writing(path: PathLike, outdated: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a path to write to. On success it and the files written beside it move into place, and `outdated` go."""
    path = Path(path)
    # Not mkdtemp: on Windows, what is made in its folders stays closed to other users after the move.
    folder = path.parent / f".writing-{uuid.uuid4().hex[:8]}"
    try:
        check_writable(path)
        folder.mkdir()
        yield folder / path.name
        _move_into_place(folder, outdated)
    except (OSError, InputError) as error:
        is_about_writing = isinstance(error, OSError) or str(error).startswith("Cannot write")
        if is_about_writing and folder.exists() and shutil.disk_usage(folder).free < 2**16:
            raise InputError(f"Cannot write {path}: the disk is full.") from error  # whatever GDAL made of that
        if isinstance(error, OSError):
            raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move_into_place(folder: Path, outdated: Iterable[Path]) -> None:
    """All or none: on Windows, any one of a map's or a shapefile's files may be open in another program."""
    moves = {draft: folder.parent / draft.name for draft in folder.iterdir()}
    for draft, place in moves.items():
        check_writable(place)
        with suppress(OSError):  # there is no old file, or its drive has no permissions
            shutil.copymode(place, draft)
    in_the_way = [each for each in dict.fromkeys([*moves.values(), *outdated]) if each.exists()]
    if len(moves) == 1 and in_the_way == [*moves.values()] and in_the_way[0].is_file():
        in_the_way = []  # one file replaces another in one step
    aside = folder.with_name(f"{folder.name}-old")
    with ExitStack() as undo:
        if in_the_way:
            aside.mkdir()
            undo.callback(aside.rmdir)
        for source, target in [*((each, aside / each.name) for each in in_the_way), *moves.items()]:
            source.replace(target)
            undo.callback(target.replace, source)
        undo.pop_all()
    shutil.rmtree(aside, ignore_errors=True)
