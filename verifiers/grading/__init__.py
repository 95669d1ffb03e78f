"""Graded claims: scores, and ensembles of models. Imported only by contracts that have one."""
