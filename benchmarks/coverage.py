"""How often the 95% intervals hold the truth, by seeded simulation: python -m benchmarks.coverage"""

from itertools import product
from random import Random

from tracemine.cases.results import Tally
from tracemine.results.compare import compare_pairs
from tracemine.results.statistics import clustered

REGRESSION = 0.1
"""The second agent fails this share of what the first would have passed."""


def chance(random: Random, rate: float) -> float:
    """Draw one case's own chance of passing. Two trials of a case then correlate by a half."""
    return random.betavariate(rate, 1 - rate)


def tally(random: Random, trials: int, chance: float) -> Tally:
    return Tally(sum(random.random() < chance for _ in range(trials)), trials)


def rate_coverage(random: Random, cases: int, trials: int, rate: float, repeats: int) -> float:
    runs = ([tally(random, trials, chance(random, rate)) for _ in range(cases)] for _ in range(repeats))
    return sum(low <= rate <= high for low, high in map(clustered, runs)) / repeats


def difference_coverage(random: Random, cases: int, trials: int, rate: float, repeats: int) -> float:
    covered = 0
    for _ in range(repeats):
        chances = [chance(random, rate) for _ in range(cases)]
        pairs = [(tally(random, trials, p), tally(random, trials, p * (1 - REGRESSION))) for p in chances]
        low, high = compare_pairs(pairs).interval
        covered += low <= -rate * REGRESSION <= high
    return covered / repeats


if __name__ == "__main__":
    print("cases trials rate  pass rate  difference")
    for setting in product((10, 20, 60, 200), (1, 4), (0.5, 0.9)):
        found = (measure(Random(0), *setting, repeats=2000) for measure in (rate_coverage, difference_coverage))
        print("{:5} {:6} {:4}  {:9.1%}  {:10.1%}".format(*setting, *found))
