"""Wakeline, a flight recorder for GPU and HPC programs."""

from .context import Context, ContextError

__all__ = ["Context", "ContextError"]
