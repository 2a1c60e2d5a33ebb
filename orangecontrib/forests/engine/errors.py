"""Refusals, worded for people who cannot debug."""

from collections.abc import Iterable

import psutil


class InputError(ValueError):
    """The data, a file or a setting cannot be used. The message names the cause."""


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse at once what would otherwise swap for minutes or get the process killed."""
    if n_bytes < 2**27:  # not worth asking the system
        return
    free = psutil.virtual_memory().available
    if n_bytes > free:
        raise InputError(
            f"Not enough memory: {purpose} needs about {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free."
        )


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quoted names for a message: 'a', 'b' and 'c'."""
    quoted = [f"'{name}'" for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1:,} more"]
    return " and ".join([", ".join(quoted[:-1]), quoted[-1]]) if len(quoted) > 1 else "".join(quoted)
