"""What snappy finds when it visits a domain."""

from dataclasses import dataclass
from enum import StrEnum
from random import Random


class Status(StrEnum):
    ACTIVE = "active"
    BLOCKED = "blocked"
    MERGED = "canonical-merged"
    UNRESOLVED = "unresolved"


CDNS = ("cloudflare", "akamai", "fastly", "cloudfront", "none")
OTHER_COHORT = "other"
BODY_UNDELIVERED = "body-undelivered"

_STATUSES = (Status.ACTIVE, Status.BLOCKED, Status.MERGED, Status.UNRESOLVED)
_STATUS_WEIGHTS = (66, 13, 9, 12)
_COHORTS = ("static", "cms", "single-page-app", "storefront", OTHER_COHORT)
_COHORT_WEIGHTS = (34, 30, 18, 12, 6)
_LEVER_RATES = {"www-fallback": 0.15, "http-fallback": 0.06, "headless-render": 0.1}
_ROBOTS_RATE = 0.6

# The (reason, HTTP status) pairs that each state can end with. Status 0: the site never answered.
_ENDINGS: dict[Status, tuple[tuple[str | None, int], ...]] = {
    Status.ACTIVE: ((None, 200),),
    Status.BLOCKED: (("bot-challenge", 403), ("robots-disallow", 200), ("geo-fence", 451)),
    Status.MERGED: (("redirect", 301),),
    Status.UNRESOLVED: ((None, 0), ("no-dns", 0), ("tls-failure", 0), (BODY_UNDELIVERED, 200)),
}


@dataclass(frozen=True, slots=True)
class Crawl:
    status: Status
    reason: str | None
    http_status: int
    cdn: str
    cohort: str
    levers: tuple[str, ...]
    robots_fetched: bool


def draw_crawl(random: Random) -> Crawl:
    (status,) = random.choices(_STATUSES, _STATUS_WEIGHTS)
    reason, http_status = random.choice(_ENDINGS[status])
    return Crawl(
        status=status,
        reason=reason,
        http_status=http_status,
        cdn=random.choice(CDNS) if http_status else "none",
        cohort=random.choices(_COHORTS, _COHORT_WEIGHTS)[0],
        levers=tuple(lever for lever, rate in _LEVER_RATES.items() if random.random() < rate),
        robots_fetched=status is Status.ACTIVE and random.random() < _ROBOTS_RATE,
    )
