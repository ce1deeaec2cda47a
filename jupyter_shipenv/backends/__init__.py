"""The routes onto a cluster."""
