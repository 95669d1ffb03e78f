"""Instants and durations, as people and feeds write them.

Clocks and durations are float seconds. An event's own time is integer nanoseconds, because it is
part of the event's identity.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Annotated

from google.protobuf.timestamp_pb2 import Timestamp
from pydantic import BeforeValidator, WithJsonSchema

# Epoch seconds. Waiting is left to the event loop, so tests swap the loop along with the clock.
Clock = Callable[[], float]

NS = 1_000_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FOREVER = 10**16 * NS  # stands for `infinity`: past any time that a store can hold

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_PART = r"(\d+(?:\.\d+)?) ?(ms|us|ns|[wdhms]) ?"
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# The calendar repeats every 400 years, which takes Python's own past the years 1 and 9999.
_CYCLE = 146_097 * 86_400
_FAR_YEAR = re.compile(r"([+-]\d{4,9}|\d{5,9}|0000)(-\d\d-\d\d.*)")
_SECONDS = tuple(f"{second:02}" for second in range(60))
_INFINITE = {"infinity": FOREVER, "-infinity": -FOREVER}
_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[Tt ]\d\d:\d\d(?::\d\d)?)?)(?:(?<=:\d\d:\d\d)[.,](\d+))?"
    r" ?([Zz]|UTC|(?<!-\d\d)[+-]\d\d(?::?\d\d)?)?"
)


def parse_duration(text: object) -> float:
    """Seconds in `90s`, `1m30s` or `7d`. A bare number is refused: its unit would be a guess."""
    written = str(text).strip()
    if written == "0":
        return 0.0
    if _NUMBER.fullmatch(written) and written[0] != "-":
        raise ValueError(f"{written} has no unit: write {written}s, {written}m or {written}h")
    if not re.fullmatch(f"(?:{_PART})+", written):
        raise ValueError(f"{written!r} is not a duration: write one like 500ms, 90s, 1m30s or 7d")
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, written))


def _duration_field(value: object) -> float:
    # Files give text; a number comes from Python code, where it means seconds.
    return float(value) if isinstance(value, int | float) else parse_duration(value)


Duration = Annotated[
    float,
    BeforeValidator(_duration_field),
    WithJsonSchema({"type": "string", "examples": ["90s", "1m30s", "7d"]}),
]


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{round(seconds * 1000)}ms" if seconds > 0 else "0s"
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    parts, rest = [], round(seconds)
    for unit in "dhms":
        amount, rest = divmod(rest, int(_UNITS[unit]))
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts)


def datetime_ns(moment: datetime, zone: tzinfo = UTC) -> int:
    since = (moment if moment.tzinfo else moment.replace(tzinfo=zone)) - EPOCH
    return (since.days * 86400 + since.seconds) * NS + since.microseconds * 1000


def to_datetime(ns: int) -> datetime:
    return EPOCH + timedelta(microseconds=ns // 1000)


@lru_cache(maxsize=1024)  # an event, its copy and its gaps give the same times
def format_time(ns: int) -> str:
    """RFC 3339 in UTC, with as many decimals as it needs."""
    if not -FOREVER < ns < FOREVER:
        return "infinity" if ns > 0 else "-infinity"
    seconds, nanos = divmod(ns, NS)
    whole = _format_minute(seconds // 60) + _SECONDS[seconds % 60]
    if not nanos:
        return f"{whole}Z"
    digits = str(NS + nanos)[1:].removesuffix("000").removesuffix("000")
    return f"{whole}.{digits}Z"


@lru_cache(maxsize=4096)
def _format_minute(minutes: int) -> str:
    cycles, rest = divmod(minutes * 60, _CYCLE)
    moment = EPOCH + timedelta(seconds=rest)
    year = moment.year + 400 * cycles
    return f"{year:{'04' if 0 <= year <= 9999 else '+05'}}{moment.isoformat()[4:-8]}"


def parse_time(value: object, zone: tzinfo = UTC) -> int:
    """Nanoseconds for a timestamp, ISO 8601 text, or an epoch in s, ms, µs or ns."""
    if isinstance(value, Timestamp):
        return value.seconds * NS + value.nanos
    if isinstance(value, str):
        if (found := _ISO.fullmatch(value)) and not value.startswith("0000"):
            return _from_iso(found, zone)
        if found := _FAR_YEAR.fullmatch(value):
            cycles, year = divmod(int(found[1]) - 2000, 400)
            return parse_time(f"{2000 + year}{found[2]}", zone) + cycles * _CYCLE * NS
        if value in _INFINITE:
            return _INFINITE[value]
        if len(value) < 40 and _NUMBER.fullmatch(value):
            return _from_epoch(Decimal(value))
    elif type(value) is int:
        return _from_epoch(value)
    elif isinstance(value, float) and math.isfinite(value):
        return _from_epoch(Decimal(repr(value)))
    elif isinstance(value, datetime):
        return datetime_ns(value, zone)
    raise ValueError("not an ISO 8601 time or an epoch number")


def readings(value: object, zone: tzinfo = UTC) -> tuple[int, ...]:
    """Every instant that a time may mean, in order: two where the zone repeats or skips it."""
    first = parse_time(value, zone)
    if isinstance(value, str) and (found := _ISO.fullmatch(value)) and not found[3]:
        value = None if value.startswith("0000") else datetime.fromisoformat(found[1])
    if not isinstance(value, datetime) or value.tzinfo:
        return (first,)
    other = first + datetime_ns(value.replace(fold=1), zone) - datetime_ns(value, zone)
    return (first,) if other == first else (min(first, other), max(first, other))


def _from_iso(found: re.Match[str], zone: tzinfo) -> int:
    whole, fraction, offset = found.groups("")
    return _parse_second(whole, offset, zone) + int(fraction[:9].ljust(9, "0"))


@lru_cache(maxsize=4096)
def _parse_second(whole: str, offset: str, zone: tzinfo) -> int:
    if len(whole) == 10:
        whole += "T00:00"
    moment = datetime.fromisoformat(whole + ("Z" if offset in ("z", "UTC") else offset))
    return datetime_ns(moment, zone)


def _from_epoch(number: int | Decimal) -> int:
    # The units cannot be confused between 1973 and 5138.
    for below, scale in ((10**11, NS), (10**14, 10**6), (10**17, 1000)):
        if -below < number < below:
            return int(number * scale)
    return int(number)
