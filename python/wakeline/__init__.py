"""Wakeline, a flight recorder for GPU and HPC programs.

`region`, `watch` and `EventSet` are for the program that `wakeline run` records. `open` reads the
recording afterwards.
"""

import os
from typing import TYPE_CHECKING

from . import _agent, _crashes
from ._agent import recording
from ._errors import CounterError, RecordingError
from ._event_sets import EventSet
from ._regions import Region, region
from ._watching import unwatch, watch
from .context import Context, ContextError

if TYPE_CHECKING:
    from .run import Run

# Without `open`, so that `import *` leaves the built-in one alone.
__all__ = [
    "Context",
    "ContextError",
    "CounterError",
    "EventSet",
    "RecordingError",
    "Region",
    "recording",
    "region",
    "unwatch",
    "watch",
]


def open(path: str | os.PathLike[str]) -> "Run":
    """The recording in this folder."""
    from .run import Run

    return Run(path)


if _agent.hooks is not None:
    _crashes.attach(_agent.hooks)
