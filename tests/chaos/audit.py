"""Holds the stored rows to the simulator's list. Reads them with SQL, as an operator would."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tests.chaos.script import Outage

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CONCLUSIVE = ("pass", "warn", "fail")
_READERS = {"mongodb": {"C1", "C2", "C3", "C4", "C5", "C6"}, "s3": {"C5", "C6"}}


class Row(NamedTuple):
    activation_id: str
    mode: str
    outcome: str
    claims: dict[str, str]
    falsified: list[str]
    began: float
    ended: float

    @property
    def open_claims(self):
        return {claim for claim, outcome in self.claims.items() if outcome not in _CONCLUSIVE}


def stored_rows(server):
    return [
        Row(*values)
        for values in _select(
            server,
            "SELECT JSONExtractString(event, 'activationId'), mode, outcome, claims, falsified,"
            " ended - duration_seconds, toFloat64(verified_at) AS ended FROM sqa.sqa_runs FINAL",
        )
    ]


def stored_since(server, moment):
    """The key and time of each run."""
    found = _select(
        server,
        "SELECT event_key, toUnixTimestamp64Milli(event_time) FROM sqa.sqa_runs"
        f" WHERE event_time >= toDateTime({int(moment.timestamp())})",
    )
    return {(key, _EPOCH + timedelta(milliseconds=ms)) for key, ms in found}


def _select(server, sql):
    with server.client() as client:
        return client.query(sql).result_rows


@dataclass
class Audit:
    """`wrong` lists activation ids, or pairs of one and a claim, under what is wrong with them."""

    sampled: int = 0
    planted_gaps: int = 0
    found_gaps: int = 0
    inconclusive: int = 0  # runs of the tail
    wrong: dict[str, list] = field(default_factory=dict)


def audit(sampled, rows, blows, script):
    truth = {entry.activation_id: entry.claims for entry in sampled}
    tailed = [row for row in rows if row.mode == "tail"]
    counts = Counter(row.activation_id for row in tailed)
    planted = {(which, claim) for which, claims in truth.items() for claim in claims}
    found = {(row.activation_id, claim) for row in rows for claim in row.falsified}
    inconclusive = [row for row in tailed if row.open_claims or row.outcome not in _CONCLUSIVE]
    swept = {
        row.activation_id
        for row in rows
        if row.mode == "sweep" and row.outcome in _CONCLUSIVE and not row.open_claims
    }
    wrong = {
        "missing": truth.keys() - counts.keys(),
        "stored more than once": {which for which, count in counts.items() if count > 1},
        "not in the sample": {row.activation_id for row in rows} - truth.keys(),
        "false fails": found - planted,
        "false passes": {
            (row.activation_id, claim)
            for row in rows
            for claim in truth.get(row.activation_id, ())
            if claim not in row.falsified and claim not in row.open_claims
        },
        "inconclusive outside an outage": {
            row.activation_id for row in inconclusive if not _explained(row, blows, script)
        },
        "inconclusive after the sweep": {row.activation_id for row in inconclusive} - swept,
    }
    return Audit(
        sampled=len(truth),
        planted_gaps=len(planted),
        found_gaps=len(found & planted),
        inconclusive=len(inconclusive),
        wrong={what: sorted(which) for what, which in wrong.items()},
    )


def _explained(row, blows, script):
    """Whether each open claim is unknown, and reads a component that was down past its grace."""
    excused = set()
    for blow in blows:
        if isinstance(blow.fault, Outage) and blow.fault.server in _READERS:
            # A request that was under way when the server went counts from its own start.
            spent_at = blow.began + script.grace[blow.fault.server] - script.timeout
            if max(row.began, spent_at) <= min(row.ended, blow.ended):
                excused |= _READERS[blow.fault.server]
    unknown = {claim for claim in excused if row.claims.get(claim) == "unknown"}
    return bool(row.open_claims) and row.open_claims == unknown
