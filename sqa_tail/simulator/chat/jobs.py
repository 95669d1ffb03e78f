"""The jobs on offer, how relevant each is to a message, and which ones each mode returns."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from random import Random

PAGE = 10

_VOCABULARY = {
    "seniority": ("junior", "mid-level", "senior"),
    "technology": ("Python", "Java", "JavaScript", "Rust", "SQL", "Kubernetes"),
    "location": ("Berlin", "Lisbon", "Toronto", "Nairobi", "Singapore"),
    "work_mode": ("remote", "hybrid", "on-site"),
}
_COMPANIES = tuple(
    f"Example {trade}"
    for trade in ("Bank", "Energy", "Freight", "Games", "Health", "Media", "Retail", "Travel")
)


class Mode(StrEnum):
    GOOD = "good"  # The closest jobs, best first.
    BAD = "bad"  # Jobs that have at most one thing that was asked for.
    MIXED = "mixed"  # Each level of relevance in turn, for measuring a judge.


class Relevance(StrEnum):
    NONE = "none"
    SOME = "some"
    ALL = "all"


@dataclass(frozen=True)
class Job:
    title: str
    company: str
    seniority: str
    technology: str
    location: str
    work_mode: str


CATALOGUE = tuple(
    Job(f"{level.capitalize()} {technology} engineer", company, level, technology, city, mode)
    for company, level, technology, city, mode in itertools.product(
        _COMPANIES, *_VOCABULARY.values()
    )
)


def wishes(message: str) -> dict[str, str]:
    return {
        field: word
        for field, words in _VOCABULARY.items()
        for word in words
        if re.search(rf"\b{word}\b", message, re.IGNORECASE)
    }


def relevance(job: Job, wanted: Mapping[str, str]) -> Relevance:
    """The truth, which the service never reveals."""
    granted = _granted(job, wanted)
    if granted == len(wanted):
        return Relevance.ALL
    return Relevance.SOME if granted else Relevance.NONE


def search(message: str, mode: Mode, seed: str) -> list[Job]:
    wanted = wishes(message)
    if not wanted:
        return []
    jobs = Random(f"{seed}/{message}").sample(CATALOGUE, len(CATALOGUE))
    if mode is Mode.GOOD:
        return sorted(jobs, key=lambda job: -_granted(job, wanted))[:PAGE]
    if mode is Mode.BAD:
        return [job for job in jobs if _granted(job, wanted) <= min(1, len(wanted) - 1)][:PAGE]
    levels = [[job for job in jobs if relevance(job, wanted) is level] for level in Relevance]
    return [job for turn in zip(*filter(None, levels), strict=False) for job in turn][:PAGE]


def _granted(job: Job, wanted: Mapping[str, str]) -> int:
    return sum(getattr(job, field) == word for field, word in wanted.items())
