"""Checks before a job, and explanations after it."""

from .accounts import recognize
from .explanation import explain
from .nodes import remember_node
from .preflight import check
from .start import watch_start

__all__ = ["check", "explain", "recognize", "remember_node", "watch_start"]
