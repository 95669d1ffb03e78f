"""Tells a repeat of an event from another event that has the same key, time and identity.

The first of such events keeps the trace id that those give. Each of the others gets that id
extended by its fingerprint, so a repeat finds its run under one of the two, in any order.
"""

from collections.abc import Mapping, Sequence

import structlog
from msgspec.structs import replace

from sqa_tail.store.known import StoredEvent
from verifiers.engine.masking import REDACTED
from verifiers.model.events import Event
from verifiers.model.identity import RunScope, identity_text
from verifiers.model.results import Run
from verifiers.model.values import Value, dig

log = structlog.get_logger()


def trace_ids(scope: RunScope, event: Event) -> tuple[str, str]:
    """Its first, and its own, which no other event can have. They are one if that holds of both."""
    first = scope.trace_id(event.key, *event.identity)
    fingerprint = event.meta.get("fingerprint")
    if fingerprint is None or fingerprint == event.identity[-1]:
        return first, first
    return first, scope.trace_id(event.key, *event.identity, fingerprint)


def is_run_of(event: Event, stored: StoredEvent) -> bool:
    """For a run that is stored under the event's first trace id."""
    if fingerprint := dig(stored.meta, ("fingerprint",)):
        return bool(fingerprint == event.meta["fingerprint"])
    # It was stored before changes had fingerprints, when fewer of their columns were left out.
    if stored.data is None or stored.position == event.position:
        return True
    op = event.meta["op"]
    if op and any(dig(stored.meta, (name,)) != event.meta[name] for name in ("op", "time")):
        return False
    return _same_fields(event.data, stored.data)


def has_other_content(event: Event, stored: StoredEvent) -> bool:
    """Of a duplicate. A change is one only if its content is the same."""
    if stored.data is None or event.meta.get("op") or event.data == stored.data:
        return False
    return not (_same_fields if stored.cut else _same)(event.data, stored.data)


def warn_of_differing(events: Sequence[Event]) -> None:
    log.warning(
        "duplicates differ and are not verified; name what tells them apart in `event.identity`",
        count=len(events),
        key=events[0].key,
        at=events[0].position,
    )


def renamed(run: Run, trace_id: str) -> Run:
    gaps = tuple(replace(gap, run_id=trace_id) for gap in run.gaps)
    return replace(run, trace_id=trace_id, gaps=gaps)


def _same_fields(ours: Mapping[str, Value], stored: Mapping[str, Value]) -> bool:
    return all(_same(ours[name], stored[name]) for name in ours.keys() & stored.keys())


def _same(ours: Value, stored: Value) -> bool:
    """What was redacted may have been anything."""
    if type(stored) is str and REDACTED in stored:
        return True
    if type(ours) is dict and type(stored) is dict:
        hidden = any(REDACTED in name for name in stored)
        return (hidden or ours.keys() == stored.keys()) and _same_fields(ours, stored)
    if type(ours) is list and type(stored) is list:
        return len(ours) == len(stored) and all(map(_same, ours, stored))
    return (ours is None) == (stored is None) and identity_text(ours) == identity_text(stored)
