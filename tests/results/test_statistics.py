from itertools import combinations, product
from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.coverage import difference_coverage, rate_coverage
from tracemine.cases.results import Tally
from tracemine.results.compare import compare_pairs
from tracemine.results.statistics import clustered, pareto_front, pass_at_k, pass_hat_k, wilson

TALLIES = st.integers(1, 6).flatmap(lambda trials: st.builds(Tally, st.integers(0, trials), st.just(trials)))


def test_known_values():
    assert (pass_at_k([Tally(3, 5)], 2), pass_hat_k([Tally(3, 5)], 2)) == pytest.approx((0.9, 0.3))
    assert wilson(58, 60) == pytest.approx((0.8864, 0.9908), abs=1e-4)


@given(TALLIES, st.integers(1, 6))
def test_the_estimators_equal_the_mean_over_every_subset_of_trials(tally, k):
    k = min(k, tally.trials)
    subsets = list(combinations([index < tally.passed for index in range(tally.trials)], k))
    assert pass_at_k([tally], k) == pytest.approx(fmean(map(any, subsets)))
    assert pass_hat_k([tally], k) == pytest.approx(fmean(map(all, subsets)))


@given(st.lists(TALLIES, min_size=1, max_size=30))
def test_the_interval_holds_the_rate_and_is_never_narrower_than_for_independent_trials(cases):
    low, high = clustered(cases)
    passed, trials = map(sum, zip(*cases, strict=True))
    naive = wilson(passed, trials)
    assert 0 <= low <= passed / trials <= high <= 1
    assert high - low >= naive[1] - naive[0] - 1e-9


def test_repeating_trials_that_always_agree_adds_no_certainty():
    assert clustered([Tally(10, 10)] * 8 + [Tally(0, 10)] * 2) == pytest.approx(wilson(8, 10))


@given(st.lists(st.tuples(TALLIES, TALLIES), min_size=1, max_size=7))
def test_the_p_value_is_that_of_trying_every_sign(pairs):
    changes = [after.rate - before.rate for before, after in pairs]
    totals = [abs(sum(flipped)) for flipped in product(*((change, -change) for change in changes))]
    paired = compare_pairs(pairs)
    assert paired.p_value == pytest.approx(fmean(total >= abs(sum(changes)) - 1e-9 for total in totals))
    assert paired.interval[0] - 1e-9 <= paired.difference <= paired.interval[1] + 1e-9


def test_no_change_is_not_certainty():
    low, high = compare_pairs([(Tally(1, 1), Tally(1, 1))] * 10).interval
    assert low < -0.1 and high > 0.1


@pytest.mark.parametrize(("cases", "trials", "rate"), [(20, 1, 0.9), (20, 5, 0.5), (60, 4, 0.9)])
def test_the_intervals_cover_as_claimed(cases, trials, rate):
    assert 0.93 <= rate_coverage(Random(1), cases, trials, rate, repeats=1000) <= 0.99
    assert difference_coverage(Random(1), cases, trials, rate, repeats=200) >= 0.92


def test_the_pareto_front_drops_only_what_is_beaten_all_round():
    assert pareto_front([(1, 2), (2, 1), (2, 2), (1, 2)]) == [True, True, False, True]
