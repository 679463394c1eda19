"""The type of the callback by which long operations report their progress."""

from collections.abc import Callable

type Progress = Callable[[str, float, float], None]
"""A callback that receives the name of a stage, the completed work and the total work, both in the same unit."""
