"""Driven runs: a scenario makes the SUT act, the verifier judges, and cleanup follows."""
