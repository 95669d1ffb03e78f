"""Each kind of wrong is seen, so that a count of 0 means something."""

from types import SimpleNamespace

import pytest

from tests.chaos.audit import Row, audit
from tests.chaos.faults import Blow
from tests.chaos.script import SOURCES, Kill, Outage, long_form

SCRIPT = long_form("kafka")
SPOILT = [SimpleNamespace(activation_id="a", claims={"C5"})]
LONG = Blow(Outage("s3", "stop", past_grace=True), began=100, ended=200, hit=1)
SHORT = Blow(Outage("s3", "stop", past_grace=False), began=300, ended=305, hit=1)


def row(outcome="fail", *, mode="tail", at=0, which="a", **claims):
    claims = {"C1": "pass", "C5": outcome} | claims
    falsified = [claim for claim, said in claims.items() if said == "fail"]
    return Row(which, mode, outcome, claims, falsified, at, at + 30)


SWEPT = row(mode="sweep")


@pytest.mark.parametrize(
    ("rows", "wrong"),
    [
        ([row()], []),
        ([row("unknown", at=150), SWEPT], []),
        ([SWEPT], ["missing"]),
        ([row(), row()], ["stored more than once"]),
        ([row(), row("pass", which="b")], ["not in the sample"]),
        ([row(C1="fail")], ["false fails"]),
        ([row("pass")], ["false passes"]),
        ([row()._replace(claims={}, falsified=[])], ["false passes"]),
        ([row("unknown", at=150), row("pass", mode="sweep")], ["false passes"]),
        ([row("unknown", at=201), SWEPT], ["inconclusive outside an outage"]),
        ([row("unknown", at=300), SWEPT], ["inconclusive outside an outage"]),
        ([row("error", at=150), SWEPT], ["inconclusive outside an outage"]),
        ([row(C1="unknown", at=150), SWEPT], ["inconclusive outside an outage"]),
        ([row("unknown", at=150)], ["inconclusive after the sweep"]),
    ],
)
def test_the_audit_names_what_is_wrong(rows, wrong):
    found = audit(SPOILT, rows, [LONG, SHORT], SCRIPT).wrong
    assert [what for what, which in found.items() if which] == wrong


@pytest.mark.parametrize("source", SOURCES)
def test_the_seed_orders_the_faults_and_leaves_none_out(source):
    faults = long_form(source, seed=2).faults
    assert faults == long_form(source, seed=2).faults != long_form(source).faults
    assert sum(len(fault.workers) for fault in faults if isinstance(fault, Kill)) >= 10
    assert len({fault for fault in faults if isinstance(fault, Outage)}) == 12
