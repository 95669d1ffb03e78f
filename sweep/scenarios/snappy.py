"""The domain-discovery-engine scenario: activate a domain, verify it, and delete it again."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import idna
from pydantic import Field

from sweep.driving.scenario import Input, Scenario
from sweep.driving.settings import ScenarioSettings
from sweep.driving.steps import Step, StopError
from sweep.scenarios.snappy_api import Domain, Domains
from verifiers.components.base import ComponentError, UnavailableError
from verifiers.outcomes import Outcome
from verifiers.times import Duration, format_duration

if TYPE_CHECKING:
    from sweep.driving.trial import Trial

_TERMINAL = ("active", "blocked", "unresolved", "canonical-merged")
_LONGEST_POLL = 2.0


class DiscoverySettings(ScenarioSettings):
    activation_timeout: Duration = Field(120.0, gt=0, description="To reach a terminal state.")
    reactivate: bool = Field(False, description="Activate a domain that existed before again.")


class DomainDiscovery(Scenario[DiscoverySettings]):
    name = "domain-discovery-engine"
    settings_model = DiscoverySettings
    ready_path = "/health/ready"
    steps = ("look up", "activate", "poll", "history", "event", "verify", "delete", "confirm")

    def parse(self, text: str) -> Input:
        typed = text.strip()
        try:
            address = urlsplit(typed if "://" in typed else f"//{typed}")
            if "@" in address.netloc:
                raise ValueError("it holds an @")
            # Not `hostname`, which would change the case by other rules than IDNA's.
            host = address.netloc.removesuffix(f":{address.port}")
            name = idna.encode(host, uts46=True).decode().removesuffix(".")
        except ValueError as error:
            raise ValueError(f"not a domain name: {error}") from None
        if "." not in name or name.rpartition(".")[2].isdigit():
            raise ValueError("not a domain name: write one such as example.com")
        return Input(name)

    async def drive(self, trial: "Trial") -> None:
        probe = _ProbeDomain(Domains(self.sut, trial.trace_id), trial.input.key, trial.trace_id)
        trial.on_cleanup("confirm", probe.confirm)
        trial.on_cleanup("delete", probe.delete)
        with trial.step("look up", "fetch") as step:
            existing = await probe.look_up(step)
        with trial.step("activate", "fetch") as step:
            if existing and not self.settings.reactivate:
                domain = _left_alone(existing, step)
            else:
                domain = await probe.activate(existing, step)
        with trial.step("poll", "fetch") as step:
            domain = await self._settled(probe.api, domain)
            step.reason = domain.status
        with trial.step("history", "fetch") as step:
            await _read_history(probe.api, domain, step)
        with trial.step("event") as step:
            if domain.activation is None:
                raise StopError(Outcome.ERROR, f"{domain.status}, but with no `activation`")
            step.reason = f"domain {domain.id}"
        await trial.verify(domain.activation)

    async def _settled(self, api: Domains, domain: Domain) -> Domain:
        now, pause = asyncio.get_running_loop().time, 0.1
        give_up = now() + self.settings.activation_timeout
        while domain.status not in _TERMINAL:
            if now() >= give_up:
                waited = format_duration(self.settings.activation_timeout)
                raise StopError(Outcome.UNKNOWN, f"still {domain.status} after {waited}")
            await asyncio.sleep(min(pause, give_up - now()))
            pause = min(pause * 1.5, _LONGEST_POLL)
            try:
                found = await api.get(domain.id)
            except UnavailableError:
                if now() >= give_up:
                    raise
                continue
            if found is None:
                raise StopError(Outcome.UNKNOWN, "deleted by someone else meanwhile")
            domain = found
        return domain


def _left_alone(existing: Domain, step: Step) -> Domain:
    step.outcome, step.reason = Outcome.SKIP, "it existed before, so it was left alone"
    if existing.activation is None and existing.status != "pending":
        raise StopError(Outcome.SKIP, f"{step.reason}; it has no activation to verify")
    step.reason += " and its latest activation was verified"
    return existing


async def _read_history(api: Domains, domain: Domain, step: Step) -> None:
    """Evidence only: the contract judges the history, and can do so without this answer."""
    try:
        history = await api.history(domain.id)
    except ComponentError as error:
        step.outcome, step.reason = Outcome.WARN, str(error)
    else:
        step.reason = f"{len(history)} transition{'' if len(history) == 1 else 's'}"
        step.attach("row", "the latest transitions", history[-10:])


class _ProbeDomain:
    """A name under trial. It is ours only if snappy itself says that this trial created it."""

    def __init__(self, api: Domains, name: str, trace_id: str) -> None:
        self.api = api
        self._name = name
        self._owner = f"sqa-tail/{trace_id}"
        self._posting: asyncio.Task[Domain] | None = None
        self._may_exist = False
        self._created: Domain | None = None

    async def look_up(self, step: Step) -> Domain | None:
        """The domain, if it is someone else's."""
        found = await self.api.find(self._name)
        step.reason = (
            f"exists, created by {found.created_by or 'someone else'}" if found else "is new"
        )
        if found is None or found.created_by != self._owner:
            return found
        self._created, self._may_exist = found, True
        await self.api.delete(found.id)
        self._created = None
        step.reason = "deleted what an earlier attempt at this trial had left"
        return None

    async def activate(self, existing: Domain | None, step: Step) -> Domain:
        self._may_exist = True
        # A POST that is abandoned could land after cleanup has looked, so it is seen through.
        self._posting = asyncio.create_task(self.api.activate(self._name, self._owner, existing))
        domain = await asyncio.shield(self._posting)
        ours = domain.created_by == self._owner
        step.reason = f"{'created' if ours else 'activated again'} as {domain.id}"
        return domain

    async def delete(self, step: Step) -> None:
        if self._posting:
            with suppress(ComponentError):
                self._remember(await self._posting)
        try:
            if self._may_exist and self._created is None:
                self._remember(await self.api.find(self._name))
            if self._created:
                await self.api.delete(self._created.id)
        except ComponentError as error:
            self._may_exist = False  # said once is enough
            raise StopError(Outcome.ERROR, f"{self._name} may be left behind: {error}") from None
        step.reason = f"deleted {self._created.id}" if self._created else "nothing of ours"

    async def confirm(self, step: Step) -> None:
        step.reason = "nothing to confirm"
        if not self._may_exist:
            return
        try:
            found = await self.api.find(self._name)
        except ComponentError as error:
            raise StopError(Outcome.ERROR, f"{self._name} may be left behind: {error}") from None
        if found and found.created_by == self._owner:
            raise StopError(Outcome.ERROR, f"{self._name} is left behind, as {found.id}")
        step.reason = "nothing is left behind"

    def _remember(self, domain: Domain | None) -> None:
        if domain and domain.created_by == self._owner:
            self._created = domain


SCENARIO = DomainDiscovery
