"""Wakeline, a flight recorder for GPU and HPC programs."""

__all__: list[str] = []
