"""Wires a sweep: its options, its start or resumption, its progress, and post-hoc trials."""
