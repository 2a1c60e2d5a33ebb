"""Refusals, worded for people who cannot debug."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


class InputError(ValueError):
    """The data, a file or a setting cannot be used. The message names the cause."""


def free_memory() -> int:
    """In bytes. On a shared Linux server, `ulimit -v` or a container may allow less than the machine has."""
    free, process = psutil.virtual_memory().available, psutil.Process()
    if psutil.LINUX:
        used, (allowed, _) = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)
        free = free if allowed == psutil.RLIM_INFINITY else min(free, allowed - used.vms)
        with suppress(OSError, ValueError):  # no container, or "max"
            free = min(free, int(_CONTAINER_LIMIT.read_text()) - used.rss)
    return max(free, 0)


def require_memory(n_bytes: float, purpose: str) -> None:
    """Refuse at once what would otherwise swap for minutes or get the process killed."""
    if n_bytes < 2**27:  # not worth asking the system
        return
    if n_bytes > (free := free_memory()):
        raise InputError(
            f"Not enough memory: {purpose} needs about {n_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free."
        )


def listed(names: Iterable[object], most: int = 5) -> str:
    """Quoted names for a message: 'a', 'b' and 'c'."""
    quoted = [f"'{name}'" for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1:,} more"]
    return " and ".join([", ".join(quoted[:-1]), quoted[-1]]) if len(quoted) > 1 else "".join(quoted)
