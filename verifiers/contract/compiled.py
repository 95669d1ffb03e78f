"""A loaded contract: every expression compiled, every dependency known."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cached_property

from verifiers.contract.expressions.copy import Copy
from verifiers.contract.expressions.program import Expression
from verifiers.contract.expressions.syntax import Path
from verifiers.contract.graded import JudgeSpec
from verifiers.contract.lookups import Lookup
from verifiers.contract.spec import ClaimSpec, ContractSpec, Status
from verifiers.model.yamlfile import Document


@dataclass(frozen=True, eq=False)
class Observer:
    """One entry under `observe`."""

    name: str
    lookup: Lookup
    arguments: tuple[Expression, ...]  # parallel to `lookup.arguments`
    each: Expression | None
    needs: tuple[str, ...]  # the observations that its expressions read
    # The paths that the contract reads in one document, row or object; () is the whole of it.
    reads: frozenset[Path]
    # Of the lookup as written, then, after a `/`, of its `fields` if it has any. A stored format.
    fingerprint: str = ""

    @cached_property
    def only_key(self) -> Expression | None:
        """Its one argument, if it asks one question with one value."""
        if self.each or len(self.arguments) != 1 or self.lookup.arguments[0].operator == "in":
            return None
        return self.arguments[0]

    @cached_property
    def stored_whole(self) -> bool:
        return type(self.lookup).storable is Lookup.storable


@dataclass(frozen=True, eq=False)
class Grader:
    """A claim's `judge`."""

    spec: JudgeSpec
    axes: Mapping[str, Expression]
    score: Expression
    lookups: Mapping[str, Lookup]  # of the observations that the claim needs


@dataclass(frozen=True, eq=False)
class Claim:
    id: str
    spec: ClaimSpec
    expect: tuple[Expression, ...]
    when: Expression | None
    unless: Expression | None
    landed: Expression | None
    deadline: float  # seconds after the event; with `due`, the most that it can be
    # Observations, with all that they depend on, in the order of the file.
    needs: tuple[str, ...]
    unless_needs: tuple[str, ...]
    observers: Mapping[str, Observer]  # the contract's
    grader: Grader | None = None  # in place of `expect`
    zone: tzinfo = UTC  # for a `landed` time that names none
    supersedes: bool = False  # it may hold for a later change of the key instead
    due: Expression | None = None  # gives each event's own deadline

    @property
    def judged_by(self) -> tuple[Expression, ...]:
        """`expect`, or a graded claim's axes and score."""
        return (*self.grader.axes.values(), self.grader.score) if self.grader else self.expect

    @property
    def last_deadline(self) -> float:
        """Seconds from an event until the claim is decided at the latest, all being well."""
        return max(self.deadline, self.spec.holds_until or 0)

    @cached_property
    def shadow(self) -> bool:
        return self.spec.status is Status.HYPOTHESIZED


@dataclass(frozen=True, eq=False)
class Rate:
    count: Expression
    of: Expression


@dataclass(frozen=True, eq=False)
class Contract:
    spec: ContractSpec
    document: Document
    digest: str  # of the content, whatever the comments and layout
    where: Expression | None
    observers: Mapping[str, Observer]
    claims: tuple[Claim, ...]  # those that run: not Superseded or Retracted
    rates: Mapping[str, Rate]
    breakdowns: Mapping[str, Expression]

    @property
    def sut(self) -> str:
        return self.spec.sut

    @cached_property
    def scenario(self) -> str:
        return self.spec.scenario

    @property
    def supersedes(self) -> bool:
        return any(claim.supersedes for claim in self.claims)

    @property
    def keeps_secrets(self) -> bool:
        """Whether a case that is put away may need redacted values, to ask or to mask answers."""
        return bool(self.spec.redact)

    @property
    def copies(self) -> tuple[Copy, ...]:
        return tuple(c for claim in self.claims for c in claim.expect if isinstance(c, Copy))

    @property
    def redact(self) -> tuple[str, ...]:
        """The written paths, and the place of each redacted field in a `copy` or an echo."""
        paths = list(self.spec.redact)
        for root, *rest in (path.split(".") for path in self.spec.redact):
            if root == "event" and rest:
                paths += [".".join((*c.place_of(rest[0]), *rest[1:])) for c in self.copies]
        for root, _, field in [path.partition(".") for path in paths]:
            if root in self.observers and field:
                field = field.removeprefix("found.")
                paths += [f"{root}.{echo}.{field}" for echo in self.observers[root].lookup.echoes]
        return tuple(dict.fromkeys(paths))
