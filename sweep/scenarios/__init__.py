"""The scenarios that are shipped. Each is an `sqa_tail.scenarios` entry point."""
