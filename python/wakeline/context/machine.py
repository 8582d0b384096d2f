"""Checks that the GPU and the CPUs of a context exist."""

import functools
import json
import os

from .asking import ask
from .current import ContextError


@functools.cache
def _gpu_count() -> int:
    """Another process counts them, since one that has started the driver cannot fork."""
    return sum(device["visible"] for device in json.loads(ask("devices", "--json"))["devices"])


def check_device(device: int) -> None:
    count = _gpu_count()
    if not 0 <= device < count:
        seen = {0: "no GPU", 1: "only device 0"}.get(count, f"devices 0 to {count - 1}")
        raise ContextError(
            f"device {device} does not exist: this process sees {seen}. `wakeline devices` lists "
            "the GPUs; leave device out to run without one"
        )


def check_cpus(cpus: frozenset[int]) -> None:
    """Only trying tells: a thread that is bound now may be allowed more."""
    if not cpus:
        raise ValueError("cpus is empty: name at least one CPU, or leave it out")
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {cpu for cpu in cpus if 0 <= cpu < 1 << 16})
        refused = cpus - os.sched_getaffinity(0)
    except OSError:
        refused = cpus
    finally:
        os.sched_setaffinity(0, before)
    if refused:
        raise ContextError(
            f"CPUs {sorted(refused)} do not exist, or this process may not use them: "
            f"choose among {sorted(before)}"
        )
