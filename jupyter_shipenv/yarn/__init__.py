"""Asks YARN about applications, queues and logs."""

from .client import Yarn, connect
from .records import Unreachable

__all__ = ["Unreachable", "Yarn", "connect"]
