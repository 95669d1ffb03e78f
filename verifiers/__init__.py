"""Events in, results out. Internal: public names are exported from `sqa_tail`."""
