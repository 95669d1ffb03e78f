"""What one lookup asks for one event, or why it asks nothing. Pure."""

from collections.abc import Mapping, Set

from msgspec import Struct

from verifiers.clients.errors import IncompleteError, WrongQuestionError
from verifiers.components.base import Query
from verifiers.contract.compiled import Observer
from verifiers.contract.expressions.absence import EVENT_VARIABLES, Broken, Missing
from verifiers.contract.expressions.program import OBSERVATIONS, Expression
from verifiers.contract.lookups import Argument, HttpLookup, LogLookup, MatchLookup, QueryLookup
from verifiers.model.origin import Origin
from verifiers.model.results import Observation
from verifiers.model.values import Value

MAX_EACH = 10_000
_USUAL_KEYS = (str, int)
_NOTHING_ABSENT: Set[str] = frozenset()


class Plan(Struct, frozen=True, gc=False):
    # One entry, or one per item of `each`. Without a query, the answer is "absent".
    entries: list[tuple[Value, Query | None]]
    unasked: str = ""  # as in `Observation`


def plan_lookup(
    observer: Observer,
    variables: Mapping[str, Value],
    saw: Mapping[str, Observation],
    origin: Origin,
) -> Plan:
    """`saw` holds an answer for each of `observer.needs`. Raises ComponentError."""
    if not observer.needs:
        if (key := observer.only_key) and type(one := key.value(variables)) in _USUAL_KEYS:
            return Plan([(None, Query((one,), origin.earliest_ns, origin.doubt_ns))])
        return _plan(observer, variables, origin, _NOTHING_ABSENT)
    needed = [saw[name] for name in observer.needs]
    values = {**variables, **{seen.name: seen.value for seen in needed}, OBSERVATIONS: saw}
    absent = {seen.name for seen in needed if seen.value is None or seen.value == []}
    try:
        plan = _plan(observer, values, origin, absent)
    except WrongQuestionError:
        if not absent:
            raise
        plan = Plan([])  # its expressions do not cope with the absence
    if absent and not any(query for _, query in plan.entries):
        plan = Plan([] if observer.each else [(None, None)], plan.unasked)
    inherited = next((seen.unasked for seen in needed if seen.unasked), "")
    return Plan(plan.entries, plan.unasked or inherited)


def _plan(
    observer: Observer, values: Mapping[str, Value], origin: Origin, absent: Set[str]
) -> Plan:
    if observer.each is None:
        query, unasked = _query(observer, values, origin, absent)
        return Plan([(None, query)], unasked)
    items = _items(observer.each.value(values))
    made = [_query(observer, {**values, "item": item}, origin, absent) for item in items]
    entries = [(item, query) for item, (query, _) in zip(items, made, strict=True)]
    return Plan(entries, next((unasked for _, unasked in made if unasked), ""))


def _items(items: Value | Missing | Broken) -> list[Value]:
    if isinstance(items, Broken):
        raise WrongQuestionError(f"`each`: {items.reason}")
    if items is None or isinstance(items, Missing):
        return []
    if not isinstance(items, list):
        raise WrongQuestionError("`each` must give a list")
    if len(items) > MAX_EACH:
        raise IncompleteError(f"`each` has {len(items)} items, over the limit of {MAX_EACH}")
    return items


def _query(
    observer: Observer, values: Mapping[str, Value], origin: Origin, absent: Set[str]
) -> tuple[Query | None, str]:
    args: list[Value] = []
    nothing_matches = has_null = False
    for argument, expression in zip(observer.lookup.arguments, observer.arguments, strict=True):
        value = expression.value(values)
        if type(value) is str and argument.operator != "in":
            args.append(value)
            continue
        if isinstance(value, Broken):
            raise WrongQuestionError(f"`{expression.source}`: {value.reason}")
        if value is None or isinstance(value, Missing):
            if value is not None or argument.operator != "is":
                nothing_matches |= not absent.isdisjoint(expression.variables)
            has_null |= argument.operator != "is"
            args.append(None)
            continue
        scalars = [value]
        if argument.operator == "in":
            if not isinstance(value, list):
                raise WrongQuestionError(f"`{expression.source}` must give a list for `in`")
            scalars = [item for item in value if item is not None]
            if isinstance(observer.lookup, QueryLookup):  # which may count, or say NOT IN
                value = scalars
            else:
                nothing_matches |= not value
                has_null |= not scalars
                value = scalars or None
        # An object here could be read as an operator by the store.
        if not argument.structured and any(isinstance(item, list | dict) for item in scalars):
            raise WrongQuestionError(
                f"`{expression.source}` must give text, a number or a time, not a list or an object"
            )
        args.append(value)
    if nothing_matches:
        return None, ""
    return (
        (None, _partly_null(observer, args))
        if has_null
        else (Query(tuple(args), origin.earliest_ns, origin.doubt_ns), "")
    )


def _partly_null(observer: Observer, args: list[Value]) -> str:
    """With no value at all there is nothing to find. With some, a row may hold the null."""
    if not isinstance(observer.lookup, MatchLookup | LogLookup | HttpLookup | QueryLookup):
        return ""
    parts = list(zip(observer.lookup.arguments, observer.arguments, args, strict=True))
    given = [(argument, source) for argument, source, value in parts if value is not None]
    nulls = [(a, source) for a, source, value in parts if value is None and a.operator != "is"]
    if not any(source.variables <= EVENT_VARIABLES for _, source in nulls):
        # A stored link that is not set: constants and bounds only narrow what it would lead to.
        given = [(a, source) for a, source in given if source.variables and not a.is_bound]
    elif isinstance(observer.lookup, QueryLookup):  # which may give a row whatever its values
        return _why_unasked(observer, *nulls[0])
    return _why_unasked(observer, *nulls[0]) if given else ""


def _why_unasked(observer: Observer, argument: Argument, expression: Expression) -> str:
    name, source = observer.name, expression.source
    advice = "give it a value for that case, or the claim a `when`"
    if argument.operator == "eq" and isinstance(observer.lookup, MatchLookup):
        written = source if expression.syntax.plain_path else "…"
        advice = f"to match a null too, write `{argument.name}: {{is: {written}}}`"
    if argument.operator == "eq" and isinstance(observer.lookup, QueryLookup):
        advice = f"to match a null too, write `IS NOT DISTINCT FROM :{argument.name}` or `<=>`"
    return f"`{name}` was not looked up, because `{source}` is null; {advice}"
