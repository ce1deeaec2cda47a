"""Magics, command, panel and text progress. They draw events and hold no logic."""
