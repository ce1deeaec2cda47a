"""Timings beside their baselines, in one run. See docs/benchmarks.md."""
