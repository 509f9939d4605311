"""The policies, driven by a program that exists only as a clock."""

from collections import Counter

import pytest

from tensorwasm.abi.costs import A100
from tensorwasm.hosted.policy import Action, Always, Arrival, Outcome, Profit
from tensorwasm.hosted.sites import Site

NEST = Site(0, 0, 0, "header", size=100)
TIGHT = Site(0, 1, 1, "entry", size=20, is_flat=True)
SEARCH = Site(0, 2, 2, "entry", size=20, is_flat=True, may_end_early=True)


class Program:
    """A compile is ready by the next arrival. `device_seconds` is the time of each offload."""

    def __init__(self, device_seconds=1e-4, cold_bytes=0):
        self.now = self.cpu = 0.0
        self.policy = Profit(lambda: self.now, lambda: self.cpu)
        self.device_seconds, self.cold_bytes = device_seconds, cold_bytes
        self.actions, self.first = Counter(), {}
        self.entries, self.budget, self.is_compiled = 0, None, False

    def work(self, seconds):
        self.now += seconds
        self.cpu += seconds

    def arrive(self, site, remaining):
        arrival = Arrival(site, remaining, self.entries, self.is_compiled, 1, self.cold_bytes)
        action = self.policy.decide(arrival)
        self.actions[action] += 1
        self.first.setdefault(action, self.cpu)
        self.is_compiled |= action not in (Action.STAY, Action.DEMOTE)
        if action is Action.OFFLOAD:
            self.work(self.device_seconds)
            self.policy.learn(arrival, Outcome(True, remaining, self.device_seconds))
            self.cold_bytes = 0
        self.budget = float("inf") if action is Action.DEMOTE else self.policy.budget(site)
        return action

    def nest(self, iterations, seconds_each, times=1):
        self.budget = self.budget or self.policy.budget(NEST)
        for _ in range(times):
            self.entries, left = self.entries + 1, iterations
            while left >= self.budget:
                self.work((self.budget - 1) * seconds_each)
                left -= self.budget - 1
                if self.arrive(NEST, left) is Action.OFFLOAD:
                    left = 0
                    break
                self.work(seconds_each)
                left -= 1
            self.work(left * seconds_each)
            self.budget -= left
        return self

    def tight(self, site, count, seconds, times=1):
        self.budget = self.budget or self.policy.budget(site)
        for _ in range(times):
            self.budget -= 1
            if self.budget or self.arrive(site, count) is not Action.OFFLOAD:
                self.work(seconds)
        return self


def test_one_long_nest_moves_to_the_device_soon_after_it_starts():
    program = Program().nest(10_000, 1e-3)
    assert program.actions[Action.OFFLOAD] == 1 and program.cpu < 0.2


def test_a_nest_that_is_entered_often_is_offloaded_from_its_start_once_it_is_hot():
    program = Program().nest(1000, 2e-5, times=500)
    assert 1.4 < program.first[Action.COMPILE] < 1.7 and program.cpu < 1.8


def test_a_short_program_compiles_nothing():
    assert set(Program().nest(1000, 1e-3).actions) == {Action.STAY}


def test_waiting_for_input_is_not_work():
    program = Program()
    program.now += 60
    assert set(program.nest(1000, 1e-3).actions) == {Action.STAY}


def test_short_entries_stay_on_the_cpu_and_seldom_call_the_host():
    program = Program().nest(50, 1e-6, times=200_000)
    assert set(program.actions) == {Action.STAY} and program.actions[Action.STAY] < 2000


def test_a_loop_of_short_iterations_must_be_parallel_itself():
    actions = Program().nest(10**9, 1e-8).actions
    assert actions[Action.COMPILE_IF_PARALLEL] and not actions[Action.COMPILE]


def test_few_long_iterations_are_quicker_on_the_cpu():
    program = Program().nest(16, 1e-2, times=50)
    assert program.is_compiled and not program.actions[Action.OFFLOAD]
    assert "too few iterations" in program.policy.why[NEST]


def test_a_nest_that_loses_is_demoted():
    program = Program(device_seconds=0.03).nest(1000, 1e-5, times=1000)
    assert program.actions[Action.DEMOTE] == 1 and 1 <= program.actions[Action.OFFLOAD] <= 4


def test_the_first_upload_waits_until_it_would_have_paid():
    program = Program(cold_bytes=4 * A100.copy_bytes_per_second).nest(1000, 2e-5, times=500)
    assert 4 < program.first[Action.OFFLOAD] < 4.5


def test_a_compile_in_vain_puts_off_the_next():
    program = Program()
    program.policy.waste(0.5)
    assert program.nest(1000, 2e-5, times=500).first[Action.COMPILE] > 6


@pytest.mark.parametrize(("count", "actions"), [(10**6, {Action.STAY: 1}), (10**9, {Action.OFFLOAD: 1})])
def test_a_tight_loop_waits_for_its_compile_only_if_it_is_very_long(count, actions):
    assert Program().tight(TIGHT, count, count * 2e-9).actions == actions


@pytest.mark.parametrize("count", [None, 10**7])
def test_a_search_that_ends_at_once_is_demoted_without_a_compile(count):
    program = Program().tight(SEARCH, count, 1e-6, times=1000)
    assert not program.is_compiled and program.actions.total() < 12


def test_a_tight_loop_that_stays_on_the_cpu_seldom_calls_the_host():
    program = Program().tight(TIGHT, 50_000, 1e-4, times=10_000)
    assert set(program.actions) == {Action.STAY} and program.actions[Action.STAY] < 250


def test_a_thread_that_was_kept_waiting_once_does_not_make_a_loop_look_slow():
    program = Program().nest(10**6, 1e-8)
    program.now += 0.5
    assert set(program.nest(10**7, 1e-8).actions) == {Action.STAY}


def test_a_loop_that_could_end_early_but_does_not_is_offloaded():
    assert Program().tight(SEARCH, 10**7, 0.03, times=200).actions[Action.OFFLOAD] > 140


def test_always_backs_off_from_a_nest_that_gets_nowhere_until_the_next_call():
    policy, arrival = Always(), Arrival(NEST, 1000, 1, True, 1, 0)
    for _ in range(12):
        assert policy.decide(arrival) is Action.OFFLOAD
        policy.learn(arrival, Outcome(False, 0, 0))
    assert policy.budget(NEST) > 500
    assert policy.forgive() == [NEST] and policy.budget(NEST) == 1
