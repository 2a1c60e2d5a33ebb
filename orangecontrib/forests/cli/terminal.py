"""Progress, warnings and the meaning of arguments."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..engine.errors import InputError, listed
from ..engine.parameters import Parameter
from ..engine.work import Progress
from ..learners.files import check_writable


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """On a terminal only."""
    with tqdm(
        total=1.0, desc=title, disable=None, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}"
    ) as bar:
        yield lambda share: bar.update(max(0, share - bar.n))


@contextmanager
def concerning(path: str) -> Iterator[None]:
    """Make refusals name the file that they are about."""
    try:
        yield
    except InputError as refusal:
        if Path(path).name in str(refusal):
            raise
        raise InputError(f"{path}: {refusal}") from refusal


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)


def check_output(output: str, inputs: Iterable[str]) -> None:
    """Before the long part."""
    path = Path(output)
    check_writable(path)
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise InputError(f"Cannot write {output}: it is one of the inputs.")


def pairs(words: Sequence[str], option: str) -> dict[str, str]:
    if bare := [word for word in words if "=" not in word]:
        raise InputError(f"{option} takes NAME=VALUE, not {listed(bare)}.")
    return dict(word.split("=", 1) for word in words)


def parameters(words: Sequence[str], declared: dict[str, Parameter]) -> dict[str, Any]:
    texts = pairs(words, "--set")
    if unknown := texts.keys() - declared.keys():
        raise InputError(f"There is no parameter {listed(sorted(unknown))}. There are: {', '.join(declared)}.")
    values = {name: declared[name].parse(text) for name, text in texts.items()}
    for name, value in values.items():
        declared[name].check(name, value)
    return values
