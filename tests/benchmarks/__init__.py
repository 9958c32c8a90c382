"""Timings, outside the test run: `uv run --group peers python -m tests.benchmarks [name ...]`."""
