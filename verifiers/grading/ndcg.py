"""Normalised discounted cumulative gain, with linear gains."""

import math
from collections.abc import Sequence


def ndcg(grades: Sequence[float], at: int) -> float:
    """Of grades from 0 to 1 in rank order, against a page of `at` results that all grade 1.

    The usual ideal, the same results in their best order, would give a page of equally poor
    results full marks.
    """
    discounts = [1 / math.log2(rank + 1) for rank in range(1, at + 1)]
    gained = math.fsum(grade * weight for grade, weight in zip(grades, discounts, strict=False))
    return gained / math.fsum(discounts)
