"""Wires preflight and driven runs to the settings."""
