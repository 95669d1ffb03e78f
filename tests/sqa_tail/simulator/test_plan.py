from collections import Counter
from dataclasses import replace

import pytest

from sqa_tail.simulator import Fault, FaultRule, Profile
from sqa_tail.simulator.effects import effects
from sqa_tail.simulator.plan import Plan

START = 1_800_000_000_000


def planned(count=3000, step=5, **profile):
    plan = Plan(Profile(**profile))
    return [plan.next(START + index * step) for index in range(count)]


def story(activations):
    return [(each.domain, each.crawl, each.fault, each.superseded) for each in activations]


def test_the_seed_decides_everything_but_the_times():
    faults = [FaultRule(0.2)]
    first = story(planned(seed=3, faults=faults))
    assert first == story(planned(seed=3, faults=faults, step=900, deadline=4))
    assert first != story(planned(seed=4, faults=faults))


def test_every_state_and_every_fault_occurs():
    activations = planned(faults=[FaultRule(1)])
    assert {each.fault for each in activations} == {*Fault, None}
    assert len({each.crawl.status for each in activations}) == 4
    assert any(each.previous for each in activations)
    assert any(each.deleted_at for each in activations)


def test_faults_come_at_the_rate_asked_for_and_spread_over_the_claims():
    faults = [each.fault for each in planned(20_000, faults=[FaultRule(0.02)]) if each.fault]
    assert 320 < len(faults) < 440
    claims = Counter(claim for fault in faults for claim in fault.claims)
    assert sorted(claims) == [f"C{number}" for number in range(1, 8)]
    assert min(claims.values()) > 10


def test_no_fault_is_planted_where_a_later_transition_would_excuse_it():
    activations = planned(faults=[FaultRule(1)], reactivation_rate=0.3, deletion_rate=0.2)
    followed = {each.previous.id for each in activations if each.previous}
    undone = [each for each in activations if each.id in followed or each.deleted_at]
    assert len(undone) > 1000
    assert all(each.superseded and each.fault is None for each in undone)


def test_a_reactivation_starts_after_the_activation_before_it_has_settled():
    again = [each for each in planned(step=0, reactivation_rate=0.5) if each.previous]
    assert again
    assert all(each.at > each.previous.settled_at for each in again)


@pytest.mark.parametrize("deadline", [0.5, 4, 60])
def test_effects_land_well_before_the_deadline_unless_the_fault_is_lateness(deadline):
    for each in planned(1000, deadline=deadline, faults=[FaultRule(0.5)]):
        delay = (max(write.at for write in effects(each)) - each.at) / 1000
        if each.fault and each.fault.endswith("-late"):
            assert delay > deadline * 1.2
        else:
            assert delay < deadline * 0.06


def test_a_fault_can_be_aimed_at_one_cdn_on_one_revision():
    rule = FaultRule(1, ["outbox-stuck"], cdn="fastly", revision="b")
    activations = planned(faults=[rule], revisions=["a", "b"])
    aimed = [a for a in activations if (a.crawl.cdn, a.revision) == ("fastly", "b")]
    assert [each for each in activations if each.fault] == [a for a in aimed if not a.superseded]
    assert {each.fault for each in activations} == {Fault.OUTBOX_STUCK, None}


def test_a_regression_changes_only_the_faults_and_only_while_it_is_on():
    plan, activations = Plan(Profile()), []
    for rule in (None, FaultRule(1, ["log-late"]), None):
        plan.regression = rule
        activations += [plan.next(START) for _ in range(100)]
    assert not any(each.fault for each in activations[:100] + activations[200:])
    assert all(each.fault or each.superseded for each in activations[100:200])
    assert story(replace(each, fault=None) for each in activations) == story(planned(300))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: FaultRule(2), "from 0 to 1"),
        (lambda: FaultRule(0.1, ["outbox-stuk"]), "'outbox-stuk'; choose from"),
        (lambda: FaultRule(0.1, cdn="fastyl"), "'fastyl'; choose from"),
        (lambda: Profile(deadline=0), "deadline"),
        (lambda: Profile(revisions=[]), "revision"),
        (lambda: Profile(reactivation_rate=0.8, deletion_rate=0.8), "add up"),
    ],
)
def test_a_senseless_setting_is_refused_with_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
