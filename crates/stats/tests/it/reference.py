"""Prints seeded inputs as JSON, each with what SciPy or statsmodels makes of it."""

import json
import math
import warnings

import numpy as np
from scipy import optimize, special, stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

random = np.random.default_rng(7)
warnings.simplefilter("ignore")


def known(value):
    return None if math.isnan(value) else float(value)


def correlations():
    sides = [random.integers(0, top, (2, size)) for size in (3, 5, 12, 60) for top in (2, 4, 50)]
    for a, b in [*sides, ([1, 1, 1], [1, 2, 3]), ([1, 2, 3], [3, 2, 1])]:
        a, b = np.array(a), np.array(b)
        reversed_pairs = ((a[:, None] > a) & (b[:, None] < b)).sum()
        found = [stats.spearmanr(a, b).statistic, stats.kendalltau(a, b).statistic, reversed_pairs]
        yield [a.tolist(), b.tolist()], found


def sign_flips(differences, **options):
    test = stats.permutation_test((differences,), np.sum, permutation_type="samples", **options)
    return test.pvalue


def exact_tests():
    for repeats in (2, 3, 5, 10):
        for size in (2, 6, 12):
            a, b = random.binomial(repeats, [[0.7], [0.4]], (2, size))
            yield ((a - b) / repeats).tolist(), [sign_flips(a - b, n_resamples=np.inf)]
    for wins, losses, ties in [
        (0, 0, 9),
        (5, 0, 22),
        (27, 0, 0),
        (3, 3, 1),
        (140, 100, 167),
        (2400, 2600, 0),
    ]:
        yield [1] * wins + [-1] * losses + [0] * ties, [mcnemar([[ties, wins], [losses, 0]]).pvalue]


def large_tests():
    for shift in (0, 0.03, 0.06):
        a, b = random.binomial(3, [[0.5 + shift], [0.5]], (2, 300))
        yield ((a - b) / 3).tolist(), [sign_flips(a - b, n_resamples=40_000, rng=1, batch=2000)]


def paired_intervals():
    """Agresti and Min add half a pair to each cell of the table."""
    for wins, losses, ties in [(0, 0, 27), (5, 1, 21), (100, 140, 167)]:
        cells = np.repeat([1, -1, 0], [2 * wins + 1, 2 * losses + 1, 2 * ties + 2])
        size = len(cells) / 2
        interval = stats.t.interval(0.95, size - 1, cells.mean(), cells.std() / math.sqrt(size))
        yield [1] * wins + [-1] * losses + [0] * ties, interval


def corrections():
    for values in [[0.5], [0.01, 0.01, 0.04, 1.0], random.uniform(size=40) ** 4, [0.0, 0.9]]:
        yield list(values), multipletests(values, method="holm")[1]


def rates():
    """Korn and Graubard's interval, from the pieces that SciPy and statsmodels have."""
    samples = [(random.binomial(k, random.beta(2, 2, n)), k) for n, k in [(27, 3), (8, 5), (407, 1), (10, 1)]]
    for successes, repeats in [*samples, (np.zeros(27, int), 3), (np.full(5, 2), 2)]:
        shares, tasks = successes / repeats, len(successes)
        rate, size = shares.mean(), tasks
        if 0 < rate < 1:
            size = min(rate * (1 - rate) / stats.sem(shares) ** 2, tasks * repeats)
            size *= (stats.t.ppf(0.975, tasks * repeats - 1) / stats.t.ppf(0.975, tasks - 1)) ** 2
            size = max(size, tasks)
        yield [successes.tolist(), repeats], [rate, *proportion_confint(rate * size, size, method="beta")]


def tries():
    for repeats, k in [(3, 1), (3, 2), (3, 3), (10, 4)]:
        successes = random.integers(0, repeats + 1, 20)
        none = stats.hypergeom.pmf(0, repeats, successes, k)
        every = special.comb(successes, k) / special.comb(repeats, k)
        yield [successes.tolist(), repeats, k], [1 - none.mean(), every.mean()]


def means():
    for size in (2, 5, 27):
        values = random.normal(size=size)
        yield values.tolist(), stats.ttest_1samp(values, 0).confidence_interval()


def ratios():
    """A ratio's error is that of a mean over trials, clustered by task."""
    for tasks in (4, 27):
        task = np.repeat(np.arange(tasks), random.integers(1, 4, tasks))
        costs = random.lognormal(size=len(task))
        fit = OLS(costs, np.ones(len(task))).fit(cov_type="cluster", cov_kwds={"groups": task})
        reach = stats.t.ppf(0.975, tasks - 1) * fit.bse[0] / costs.mean()
        sums = [np.bincount(task, costs).tolist(), np.bincount(task).tolist()]
        yield sums, costs.mean() * np.exp([-reach, reach])


def resamples():
    """The interval of Spearman's correlation between 20 arms' rates on two sides, over resampled tasks."""
    for tasks in (27, 100):
        solved = random.binomial(3, np.linspace(0.2, 0.8, 20), (2, tasks, 20))

        def correlation(drawn, solved=solved):
            return stats.spearmanr(*solved[:, drawn].sum(axis=1)).statistic

        found = stats.bootstrap(
            (np.arange(tasks),), correlation, n_resamples=4000, method="percentile", rng=1
        )
        yield solved.tolist(), found.confidence_interval


def shortfall(difference, spread, tasks, level):
    """A paired t-test's power, less 0.8. statsmodels' own is NaN at the smallest of these levels."""
    threshold = stats.t.isf(level / 2, tasks - 1)
    return stats.nct.sf(threshold, tasks - 1, difference / spread * math.sqrt(tasks)) - 0.8


def power(spread, tasks, level):
    least = optimize.brentq(shortfall, 0, 10 * spread / math.sqrt(tasks), (spread, tasks, level))
    return least, optimize.brentq(lambda count: shortfall(0.05, spread, count, level), 10, 5000)


def powers():
    for given in [(0.3, 27, 0.05), (0.3, 27, 0.001), (0.45, 407, 0.05), (0.4, 5000, 1e-5)]:
        yield given, power(*given)


kinds = [correlations, exact_tests, large_tests, paired_intervals, corrections]
kinds += [rates, tries, means, ratios, resamples, powers]
cases = {kind.__name__: [[given, list(map(known, found))] for given, found in kind()] for kind in kinds}
print(json.dumps(cases))
