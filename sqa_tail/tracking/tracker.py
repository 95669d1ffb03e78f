"""Tells the ledger what one contract's runs show: claims that failed, and ones that hold again."""

from base64 import b64encode
from collections.abc import Iterator, Sequence

from sqa_tail.pipeline.encryption import Cipher
from sqa_tail.pipeline.work import Falsified
from sqa_tail.store.due import contract_name
from sqa_tail.store.truncate import MAX_ROW_BYTES
from sqa_tail.tracking.ledger import Ledger
from sqa_tail.tracking.sightings import HealedBy, Sighting, whole_ms
from verifiers.engine.relook import pack
from verifiers.model.events import made_ns
from verifiers.model.identity import RunScope
from verifiers.model.outcomes import Outcome
from verifiers.model.results import ClaimResult, Run

NO_KEY = "the claim reads redacted values, and results.secret_key is not set"
NO_LOOKUP = "the claim reads only the event"
TOO_LARGE = "the event is too large to keep"
_LONGEST_TEXT = 1000


class Tracker:
    def __init__(self, ledger: Ledger, scope: RunScope, secret_keys: Sequence[str]) -> None:
        self._ledger, self._name = ledger, contract_name(scope)
        self._in_tail = scope.mode == "tail"
        self._cipher = Cipher(secret_keys)

    async def judged(self, runs: Sequence[Run], failed: Sequence[Falsified], hurry: bool) -> bool:
        """Returns once the gaps are stored, with whether it had to wait."""
        sightings = [seen for one in failed for seen in self._failures(one)]
        keys, name = self._ledger.open_keys, self._name
        if sightings or keys.any_of(name):
            failing = {one.run.key for one in failed}
            for run in runs:
                if run.key in failing or keys.may_have(name, run.key):
                    sightings += self._holds(run)
        await self._ledger.record(sightings, at_once=hurry)
        return bool(sightings)

    def _holds(self, run: Run) -> Iterator[Sighting]:
        by: HealedBy = "event" if self._in_tail else "sweep"
        for result in run.claims:
            if result.outcome in (Outcome.PASS, Outcome.SCORE) and not result.falsified:
                yield self._sighting(run, result)._replace(held=by)

    def _failures(self, failed: Falsified) -> Iterator[Sighting]:
        run, for_later = failed.run, self._for_later(failed)
        for result in failed.claims:
            # A claim on trial, or one that is only a MAY, asks nobody for a repair.
            if result.shadow or result.outcome is Outcome.PASS:
                continue
            seen, late = self._sighting(run, result), result.landed_after is not None
            if self._in_tail or not late:
                gap = next(gap for gap in run.gaps if gap.claim == result.id)
                yield Sighting(
                    *seen[:6],
                    *(run.trace_id, _storable(gap.expected), _storable(gap.observed)),
                    *for_later[result.id],
                    run.event,
                )
            if late:  # all that it expects is there
                yield seen._replace(held="late" if self._in_tail else "sweep")

    def _sighting(self, run: Run, result: ClaimResult) -> Sighting:
        key = run.key if run.key.isascii() else run.key.encode(errors="replace").decode()
        try:
            event_ns = made_ns(run.time_ns, run.meta or {})
        except ValueError:  # its time is redacted
            event_ns = run.time_ns
        return Sighting(self._name, key, result.id, whole_ms(result.at), event_ns)

    def _for_later(self, failed: Falsified) -> dict[str, tuple[str, str, str]]:
        """By claim: why it cannot be looked at again, or the state and secret that this takes."""
        names = {result.id for result in failed.claims}
        found = dict.fromkeys(names, (NO_LOOKUP, "", ""))
        claims = [
            c for c in failed.contract.claims if c.id in names and (c.needs or c.unless_needs)
        ]
        if not claims:
            return found
        state, by_claim = pack(claims, failed.event, failed.run)
        text = b64encode(state).decode()
        for claim in claims:
            secrets = by_claim.get(claim.id)
            if secrets and not self._cipher:
                found[claim.id] = NO_KEY, "", ""
            elif len(state) + len(secrets or b"") > MAX_ROW_BYTES:
                found[claim.id] = TOO_LARGE, "", ""
            else:
                found[claim.id] = "", text, self._cipher.encrypt(failed.run.trace_id, secrets)
        return found


def _storable(text: str) -> str:
    text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
    return text if text.isascii() else text.encode(errors="replace").decode()
