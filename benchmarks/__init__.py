"""Measures the real process beside its baselines. See docs/performance.md."""
