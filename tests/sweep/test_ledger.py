"""The ledger, by examples and by every order of events that hypothesis can think of."""

from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from ireebench_async.core.cause import Cause, Failure
from ireebench_async.sweep.job import Job, Work
from ireebench_async.sweep.ledger import (
    Declined,
    Finished,
    Kept,
    Ledger,
    NeverRan,
    Planned,
    Released,
    Retired,
    Stopped,
    TookDeviceDown,
)
from tests.samples import case, recipe, result

COMPILE = Failure(Cause.COMPILE, "does not compile")
UNSUPPORTED = Failure(Cause.UNSUPPORTED, "does not fit")
LOST = Failure(Cause.DEVICE, "lost")
EXCUSED = Failure(Cause.BUSY, "reserved", excused=True)
BUDGET = Failure(Cause.BUDGET, "out of time")


def work_of(*cases):
    return Work([Job(planned, recipe()) for planned in cases])


def planned_by_twins(*cases, settled=()):
    ledger = Ledger(["a", "b"], settled)
    for device in "ab":
        assert ledger.apply(Planned(device, cases)) == []
    return ledger


def test_a_device_alone_ends_a_case_as_it_declines():
    ledger = Ledger(["a"])
    ledger.apply(Planned("a", [case()]))
    assert ledger.apply(Declined("a", "m", COMPILE)) == [NeverRan(case(), "a", COMPILE)]
    assert ledger.is_done("a")


def test_a_twin_may_run_what_another_declined():
    ledger = planned_by_twins(case())
    assert ledger.apply(Declined("a", "m", COMPILE)) == []
    ledger.offer("b", work_of(case()))
    assert ledger.claim("b", "cpu").keys == ["m"]


def test_a_busy_twin_does_not_hide_a_compile_failure():
    ledger = planned_by_twins(case())
    ledger.apply(Declined("a", "m", COMPILE))
    assert ledger.apply(Retired("b", EXCUSED)) == [NeverRan(case(), "a", COMPILE)]


def test_nor_does_the_budget():
    ledger = planned_by_twins(case())
    ledger.apply(Declined("a", "m", COMPILE))
    assert ledger.apply(Stopped(BUDGET)) == [NeverRan(case(), "a", COMPILE)]


def test_a_busy_twin_does_not_hide_a_lost_one():
    ledger = planned_by_twins(case())
    ledger.apply(Retired("a", LOST))
    assert ledger.apply(Retired("b", EXCUSED)) == [NeverRan(case(), "a", LOST)]


def test_what_no_plan_would_run_stays_a_skip_on_a_lost_device():
    unfit = case(skip="does not fit")
    ledger = Ledger(["a"])
    ledger.apply(Retired("a", LOST))
    assert ledger.apply(Planned("a", [unfit, case("other")])) == [
        NeverRan(unfit, "a", UNSUPPORTED),
        NeverRan(case("other"), "a", LOST),
    ]


def test_a_twin_waits_for_what_another_holds_and_takes_it_over():
    ledger = planned_by_twins(case())
    for device in "ab":
        ledger.offer(device, work_of(case()))
    held = ledger.claim("a", "cpu")
    assert ledger.claim("b", "cpu") is None
    assert not ledger.is_done("b")
    ledger.apply(Released("a", held))
    assert ledger.apply(Retired("a", LOST)) == []
    assert ledger.claim("b", "cpu").keys == ["m"]


def test_a_case_is_set_aside_the_second_time_that_it_takes_a_device_down():
    ledger = planned_by_twins(case())
    set_aside = result(case="m", status="failed")
    assert ledger.apply(TookDeviceDown(set_aside)) == []
    assert ledger.apply(TookDeviceDown(set_aside)) == [set_aside]


def test_an_earlier_result_outlives_a_lost_device_unless_it_is_outdated():
    ledger = planned_by_twins(case("same"), case("changed"), settled={"same", "changed"})
    ledger.offer("a", work_of(case("changed")))
    ledger.apply(Retired("b", LOST))
    assert ledger.apply(Retired("a", LOST)) == [NeverRan(case("changed"), "a", LOST)]


def test_the_cpu_goes_first_and_alone_and_gpus_go_together():
    cases = [case(lane, lane=lane) for lane in ("gpu0", "gpu1", "cpu")]
    ledger = Ledger(["a"])
    ledger.apply(Planned("a", cases))
    for planned in cases:
        ledger.offer("a", work_of(planned))
    assert ledger.claim("a", "gpu0") is None
    on_cpu = ledger.claim("a", "cpu")
    assert ledger.claim("a", "gpu0") is None
    ledger.apply(Finished(result(case="cpu")))
    ledger.apply(Released("a", on_cpu))
    assert [ledger.claim("a", lane).keys for lane in ("gpu0", "gpu1")] == [["gpu0"], ["gpu1"]]


def test_work_for_the_cpu_that_comes_late_waits_until_no_gpu_is_measuring():
    on_gpu = case("on gpu", lane="gpu0")
    ledger = Ledger(["a"])
    ledger.apply(Planned("a", [on_gpu, case()]))
    ledger.offer("a", work_of(on_gpu))
    held = ledger.claim("a", "gpu0")
    ledger.offer("a", work_of(case()))
    assert ledger.claim("a", "cpu") is None
    ledger.apply(Released("a", held))
    assert ledger.claim("a", "cpu").keys == ["m"]


DEVICES = ("a", "b", "c")
LANES = {"p": "cpu", "q": "cpu", "r": "cpu", "s": "gpu0", "t": "gpu0", "u": "gpu1"}


class Twins(RuleBasedStateMachine):
    """Does to a ledger whatever device tasks and lanes may do, in any order."""

    @initialize(count=st.integers(1, 3), settled=st.sets(st.sampled_from(list(LANES))))
    def start(self, count, settled):
        self.alive = list(DEVICES[:count])
        self.ledger = Ledger(self.alive, settled)
        self.unbuilt = {}  # by device, once it has planned
        self.claims = []
        self.planned = set()
        self.earlier_stands = set(settled)
        self.must_not_be_skipped = set()
        self.endings = Counter()
        self.skipped = set()

    def tell(self, fact):
        for ending in self.ledger.apply(fact):
            never_ran = isinstance(ending, NeverRan)
            key = ending.case.key if never_ran else ending.case
            self.endings[key] += 1
            if never_ran and ending.failure.is_skip:
                self.skipped.add(key)

    def pick(self, data, choices):
        return data.draw(st.sampled_from(choices))

    def yet_to_plan(self):
        return [device for device in self.alive if device not in self.unbuilt]

    def building(self):
        return [device for device in self.alive if self.unbuilt.get(device)]

    @precondition(yet_to_plan)
    @rule(data=st.data(), keys=st.lists(st.sampled_from(list(LANES)), unique=True))
    def plan(self, data, keys):
        device = self.pick(data, self.yet_to_plan())
        self.unbuilt[device] = [case(key, lane=LANES[key]) for key in keys]
        self.planned |= set(keys)
        self.tell(Planned(device, list(self.unbuilt[device])))

    def offer_next(self, device, most=1):
        first = self.unbuilt[device][0]
        group = [other for other in self.unbuilt[device] if other.lane == first.lane][:most]
        for planned in group:
            self.unbuilt[device].remove(planned)
            self.outdate(planned.key)
        self.ledger.offer(device, work_of(*group))

    def outdate(self, key):
        if self.ledger.is_open(key):
            self.earlier_stands.discard(key)

    @precondition(building)
    @rule(data=st.data(), most=st.integers(1, 2))
    def offer(self, data, most):
        self.offer_next(self.pick(data, self.building()), most)

    @precondition(building)
    @rule(data=st.data(), failure=st.sampled_from([COMPILE, UNSUPPORTED]))
    def decline(self, data, failure):
        device = self.pick(data, self.building())
        key = self.unbuilt[device].pop(0).key
        if self.ledger.is_open(key) and not failure.is_skip:
            self.must_not_be_skipped.add(key)
        self.outdate(key)
        self.tell(Declined(device, key, failure))

    @precondition(building)
    @rule(data=st.data())
    def keep(self, data):
        device = self.pick(data, self.building())
        key = self.unbuilt[device][0].key
        if key in self.earlier_stands:
            self.unbuilt[device].pop(0)
            self.tell(Kept(key))

    @precondition(lambda self: self.alive)
    @rule(data=st.data(), lane=st.sampled_from(sorted(set(LANES.values()))))
    def claim(self, data, lane):
        device = self.pick(data, self.alive)
        if work := self.ledger.claim(device, lane):
            assert all(map(self.ledger.is_open, work.keys))
            self.claims.append((device, work))

    @precondition(lambda self: self.claims)
    @rule(data=st.data(), fact=st.sampled_from([Finished, TookDeviceDown]))
    def measure(self, data, fact):
        _, work = self.pick(data, self.claims)
        self.tell(fact(result(case=self.pick(data, work.keys))))

    @precondition(lambda self: self.claims)
    @rule(data=st.data())
    def release(self, data):
        self.let_go([self.pick(data, self.claims)])

    def let_go(self, claims):
        for claim in list(claims):
            self.claims.remove(claim)
            self.tell(Released(*claim))

    @precondition(lambda self: self.alive)
    @rule(data=st.data(), failure=st.sampled_from([LOST, EXCUSED]))
    def retire(self, data, failure):
        device = self.pick(data, self.alive)
        self.let_go(claim for claim in self.claims if claim[0] == device)
        self.alive.remove(device)
        self.tell(Retired(device, failure))

    @rule()
    def stop(self):
        self.let_go(self.claims)
        self.alive = []
        self.tell(Stopped(BUDGET))

    @invariant()
    def no_case_ends_twice(self):
        assert set(self.endings.values()) <= {1}

    @invariant()
    def a_failure_never_becomes_a_skip(self):
        assert not self.must_not_be_skipped & self.skipped

    @invariant()
    def no_case_is_on_two_lanes(self):
        held = Counter(key for _, work in self.claims for key in work.keys)
        assert set(held.values()) <= {1}

    @invariant()
    def a_cpu_is_measured_alone_and_a_lane_does_one_thing(self):
        for device in self.alive:
            lanes = [work.lane for holder, work in self.claims if holder == device]
            assert len(lanes) == len(set(lanes))
            assert "cpu" not in lanes or lanes == ["cpu"]

    def work_to_the_end(self):
        """As healthy devices would. A round in which none can do anything is a deadlock."""
        self.let_go(self.claims)
        for device in self.yet_to_plan():
            self.unbuilt[device] = []
            self.tell(Planned(device, []))
        while building := self.building():
            self.offer_next(building[0])
        while not all(map(self.ledger.is_done, self.alive)):
            before = self.ledger.ended_count
            for device in self.alive:
                for lane in set(LANES.values()):
                    if work := self.ledger.claim(device, lane):
                        for key in work.keys:
                            self.tell(Finished(result(case=key)))
                        self.tell(Released(device, work))
            assert self.ledger.ended_count > before

    def teardown(self):
        if not hasattr(self, "ledger"):
            return
        self.work_to_the_end()
        assert not any(map(self.ledger.is_open, self.planned))
        # Each case has one result: a new one, or the one from before the resume.
        assert self.endings == Counter(self.planned - self.earlier_stands)
        self.a_failure_never_becomes_a_skip()


TestTwins = Twins.TestCase
TestTwins.settings = settings(max_examples=300, stateful_step_count=30)
