"""Real services and environments for the tests and benchmarks: see docs/contributing.md."""
