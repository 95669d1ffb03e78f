"""The domains that clients have created through the API, and what becomes of them."""

from dataclasses import dataclass, field

from sqa_tail.simulator.clock import now_ms
from sqa_tail.simulator.effects import deletion, event_of, transition
from sqa_tail.simulator.plan import Activation, Domain, object_id
from sqa_tail.simulator.traffic import Simulator
from sqa_tail.simulator.writes import Fields, Then


@dataclass
class Registered:
    domain: Domain
    activation: Activation | None = None  # The latest one that was begun.
    pending: bool = False
    history: list[Fields] = field(default_factory=list)

    @property
    def event(self) -> Fields | None:
        return event_of(self.activation) if self.activation and not self.pending else None

    def describe(self) -> Fields:
        status = self.activation.crawl.status.value if self.activation else "inactive"
        return {
            "id": self.domain.id,
            "name": self.domain.name,
            "createdBy": self.domain.created_by,
            "status": "pending" if self.pending else status,
            "activation": self.event,
        }


class Registry:
    def __init__(self, simulator: Simulator) -> None:
        self.by_id: dict[str, Registered] = {}
        self.by_name: dict[str, Registered] = {}
        self._simulator = simulator
        self._created = 0

    def create(self, name: str, created_by: str | None = None) -> Registered:
        self._created += 1
        domain = Domain(object_id(name, now_ms(), self._created), name, created_by)
        entry = self.by_id[domain.id] = self.by_name[name] = Registered(domain)
        return entry

    def activate(self, entry: Registered) -> None:
        simulator = self._simulator
        activation = simulator.plan.requested(entry.domain, now_ms(), entry.activation)
        entry.activation, entry.pending = activation, True

        def settle() -> None:
            entry.pending = False
            entry.history.extend(row.fields for row in transition(activation) if row.fields)

        # A too-late effect of the activation before must not overwrite this one's.
        simulator.timeline.cancel(entry.domain.id)
        writes = [*simulator.writes(activation), Then(activation.settled_at, settle)]
        simulator.timeline.schedule(writes, owner=entry.domain.id)

    async def delete(self, entry: Registered) -> None:
        """Returns once the stores are rid of it. An unfinished activation is never announced."""
        timeline, domain, at = self._simulator.timeline, entry.domain, now_ms()
        del self.by_id[domain.id], self.by_name[domain.name]
        timeline.cancel(domain.id)
        if entry.activation:
            at = max(at, entry.activation.at + 1)
            timeline.schedule(deletion(entry.activation, at))
            await timeline.reach(at)
