"""The `.forest` file, a zip of JSON and arrays, and the same as one JSON document. No pickle."""

import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.coding import Array
from ..engine.errors import InputError, require_memory
from ..engine.integrity import require
from ..engine.work import Progress, silent
from .document import Arrays, Contents, Document, check_version, from_document, to_document
from .files import PathLike, writing

MAX_BYTES = 8 * 10**9  # unpacked
MAX_JSON_BYTES = 10**9

_DOCUMENT = "model.json"
_TYPES = {"|b1", "|u1", "<u2", "<u4", "<i4", "<i8", "<f4", "<f8"}
_CHUNK = 2**22
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError, EOFError)


def write(path: PathLike, contents: Contents, progress: Progress = silent) -> None:
    document, arrays = to_document(contents)
    as_json, size = _is_json(path), sum(array.nbytes for array in arrays.values())
    if size > (MAX_JSON_BYTES / 5 if as_json else MAX_BYTES):
        advice = "Save it as a .forest file" if as_json else "Use fewer trees or larger leaves"
        raise InputError(f"The model, at {size / 1e9:.1f} GB, is too large for {Path(path).name}. {advice}.")
    document["arrays"] = {name: {"type": array.dtype.str, "shape": array.shape} for name, array in arrays.items()}
    with writing(path) as draft:
        (_write_json if as_json else _write_zip)(draft, document, arrays, progress)


def read(path: PathLike) -> Contents:
    try:
        return from_document(*(_read_json if _is_json(path) else _read_zip)(Path(path)))
    except InputError as refusal:
        cause = str(refusal).rstrip(".")
    except zipfile.BadZipFile:
        cause = "it is cut short or damaged, or is not a .forest file"
    except OSError as error:
        cause = error.strerror or "it is damaged"
    except (json.JSONDecodeError, UnicodeError):
        cause = "it is cut short or damaged, or is not a model in JSON"
    except KeyError as absent:
        cause = f"it is damaged: {absent.args[0]!r:.80} is missing or unknown"
    except (*_MALFORMED, zlib.error) as error:
        cause = f"it is damaged: {error}"
    raise InputError(f"Cannot read {path}: {cause}.")


def _is_json(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".json"


def _write_zip(path: Path, document: Document, arrays: Arrays, progress: Progress) -> None:
    done, total = 0, sum(array.nbytes for array in arrays.values())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_DOCUMENT, json.dumps(document, indent=1, allow_nan=False))
        for name, array in arrays.items():
            raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            with archive.open(f"{name}.bin", "w", force_zip64=True) as member:
                for start in range(0, len(raw), _CHUNK):
                    progress(done / total)
                    done += member.write(raw[start : start + _CHUNK].data)


def _read_zip(path: Path) -> tuple[Document, Arrays]:
    with zipfile.ZipFile(path) as archive:
        if _DOCUMENT not in archive.namelist():
            raise InputError("it is not a model of Orange3-Forests")
        _check_size(archive.getinfo(_DOCUMENT).file_size, MAX_JSON_BYTES)
        _check_size(sum(member.file_size for member in archive.infolist()), MAX_BYTES)

        def content(name: str) -> bytes:
            with archive.open(name) as member:  # never past the size that was checked
                return member.read(archive.getinfo(name).file_size)

        document = json.loads(content(_DOCUMENT))
        check_version(document)
        return document, {
            name: _shaped(np.frombuffer(content(f"{name}.bin"), _type_of(entry)), entry)
            for name, entry in document["arrays"].items()
        }


def _write_json(path: Path, document: Document, arrays: Arrays, progress: Progress) -> None:
    # JSON has no NaN. The arrays go last and one at a time, so that the head stays readable.
    entries = document.pop("arrays")
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(document, indent=1, allow_nan=False).removesuffix("\n}") + ',\n "arrays": {')
        for number, (name, array) in enumerate(arrays.items()):
            file.write(f'{"," if number else ""}\n  "{name}": {json.dumps(entries[name])[:-1]}, "values": [')
            flat = array.reshape(-1)
            for start in range(0, len(flat), 2**15):
                progress(number / len(arrays))
                some = flat[start : start + 2**15]
                values = np.ma.masked_invalid(some)  # which lists as None
                file.write(("," if start else "") + json.dumps(values.tolist(), separators=(",", ":"))[1:-1])
            file.write("]}")
        file.write("\n }\n}\n")


def _read_json(path: Path) -> tuple[Document, Arrays]:
    _check_size(path.stat().st_size, MAX_JSON_BYTES)
    document = json.loads(path.read_bytes())
    check_version(document)
    with np.errstate(over="ignore"):
        return document, {
            name: _shaped(np.array(entry["values"], _type_of(entry)), entry)
            for name, entry in document["arrays"].items()
        }


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"it holds {size / 1e9:.1f} GB, and the limit is {limit / 1e9:.0f} GB")
    require_memory(4 * size, "the model")


def _type_of(entry: dict[str, Any]) -> str:
    require(entry["type"] in _TYPES, "an array has an unknown type")
    return entry["type"]


def _shaped(flat: Array, entry: dict[str, Any]) -> Array:
    shape = entry["shape"]
    require(
        all(type(length) is int for length in shape) and flat.shape == (math.prod(shape),),
        "an array has the wrong size",
    )
    return flat.reshape(shape)
