"""The parts of the fitting engine, each alone and against an independent calculation."""

from dataclasses import replace

import numpy as np
import pytest
import tensorly as tl
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from spikecore.fitting.data.links import Links
from spikecore.fitting.data.observed import observe
from spikecore.fitting.data.products import contract_all
from spikecore.fitting.models.cp import CP
from spikecore.fitting.models.information import Covariance, dense_information, separable_solve
from spikecore.fitting.models.rows import solve_rows
from spikecore.fitting.noise import tuning
from spikecore.fitting.noise.losses import Gentle, Huber, Learned
from spikecore.fitting.noise.scales import growth_rate, slice_scales
from spikecore.fitting.noise.tail import Tail
from spikecore.fitting.solver.descent import minimise

shapes = st.lists(st.integers(3, 6), min_size=2, max_size=4).map(tuple)
seeds = st.integers(0, 999)


def random_cp(shape, rank, rng, nonnegative=False):
    factors = [rng.standard_normal((size, rank)) for size in shape]
    return CP.empty(shape, nonnegative=nonnegative).with_factors(
        np.ones(rank), [abs(f) if nonnegative else f for f in factors]
    )


def dense(model):
    return tl.cp_to_tensor((model.weights, model.factors))


def data_of(X):
    return observe(X, None, np.random.default_rng(0))


def jacobian(factors, present):
    """Of the observed entries, by each entry of each factor."""
    columns = []
    for mode, factor in enumerate(factors):
        for unit in np.eye(factor.size).reshape(-1, *factor.shape):
            columns.append(tl.cp_to_tensor((None, [*factors[:mode], unit, *factors[mode + 1 :]]))[present])
    return np.array(columns).T


@pytest.mark.parametrize("kind", ["huber", "gentle", "learned"])
@pytest.mark.parametrize("law", [stats.t(2), stats.gumbel_r(-np.euler_gamma)])
def test_psi_is_the_derivative_of_rho(kind, law):
    sample = law.rvs(20_000, random_state=0)
    tail = Tail.of(sample, 0)
    tuned = {"huber": Huber.tuned, "gentle": Gentle.reaching}
    loss = tuned[kind](sample, tail, 0, 4) if kind in tuned else Learned.tuned(sample, tail, 0.01)
    grid = np.linspace(-1.5 * loss.cap, 1.5 * loss.cap, 400_001)
    rho, psi = loss(grid)
    integral = np.cumsum((psi[1:] + psi[:-1]) / 2 * np.diff(grid))
    np.testing.assert_allclose(rho[1:] - rho[0], integral, atol=1e-3 * np.ptp(rho))
    assert psi[0] == psi[-1] == 0


@pytest.mark.parametrize(
    ("law", "information"), [(stats.t(3), 2 / 3), (stats.logistic(), 1 / 3), (stats.gumbel_r(), 1)]
)
def test_the_learned_score_is_the_true_one(law, information):
    sample, fresh = law.rvs((2, 100_000), random_state=0)
    loss = Learned.tuned(sample, Tail.of(sample, 0), 0.0)
    score = (law.logpdf(fresh - 1e-5) - law.logpdf(fresh + 1e-5)) / 2e-5
    assert np.corrcoef(loss(fresh)[1], score)[0, 1] > 0.98
    assert loss.variance == pytest.approx(1 / information, rel=0.05)


def test_the_score_of_symmetric_noise_is_odd():
    """Otherwise two-valued noise, whose own scores are nearly zero, would show a constant signal."""
    sample = np.random.default_rng(0).choice([-1.0, 1.0], 14_000)
    heights = Learned.tuned(sample, Tail.of(sample, 0), 0.0).heights
    np.testing.assert_allclose(heights, -heights[::-1], atol=1e-6 * heights.max())


@given(shape=st.tuples(st.integers(1, 9), st.integers(1, 9)), seed=seeds)
def test_islands_are_the_connected_parts(shape, seed):
    rng = np.random.default_rng(seed)
    counts = np.zeros(shape)
    counts[range(shape[0]), rng.integers(shape[1], size=shape[0])] = 1
    counts[rng.integers(shape[0], size=shape[1]), range(shape[1])] = 1
    reach = np.linalg.matrix_power(counts @ counts.T, 9) > 0
    expected = {tuple(row) for row in reach}
    islands = Links.of([(0, 1, counts)]).islands
    assert {tuple(island[0]) for island in islands} == (expected if len(expected) > 1 else set())
    assert all(np.array_equal(island[1], counts[island[0]].any(axis=0)) for island in islands)


@pytest.mark.parametrize("share", [0.001, 0.06, 0.25])
def test_gross_errors_are_told_from_a_tail(share):
    clean = stats.t(4).rvs(30_000, random_state=0)
    tail = Tail.of(np.where(np.arange(30_000) < share * 30_000, -999, clean), 0)
    assert np.quantile(np.abs(clean), 0.999) < tail.gross < 999
    assert not tail.skewed
    assert Tail.of(np.exp(clean.clip(-3, 3)), 0).skewed


def test_scales_are_found_and_not_invented():
    rng = np.random.default_rng(0)
    noise, truth = rng.standard_t(3, (20, 30, 40)), np.exp(rng.uniform(-2, 2, 30))
    entries = data_of(noise).many
    assert slice_scales(noise.shape, entries, entries.values, 0) is None
    scales = slice_scales(noise.shape, entries, entries.values * truth[entries.indices[1]], 0)
    assert np.std(np.log(scales[1] / truth)) < 0.06
    fitted = rng.exponential(10, noise.size)
    assert growth_rate(entries.values, fitted, 0) == 0
    assert growth_rate(entries.values * (1 + 0.2 * fitted), fitted, 0) == pytest.approx(0.2, rel=0.4)


@given(shape=shapes, seed=seeds)
def test_models_predict_as_tensorly_does(shape, seed):
    rng = np.random.default_rng(seed)
    model, scales = random_cp(shape, 2, rng), [rng.uniform(1, 2, size) for size in shape]
    box, data = tuple(slice(1, size) for size in shape), data_of(dense(model))
    np.testing.assert_allclose(model.predictor(np.dtype(float))(box), dense(model)[box], atol=1e-12)
    np.testing.assert_allclose(model.at(data.many), data.many.values, atol=1e-12)
    np.testing.assert_allclose(
        dense(model.scaled(scales)), dense(model) * tl.cp_to_tensor((None, [s[:, None] for s in scales])), atol=1e-12
    )
    assert model.leverage(data.many).sum() == pytest.approx(model.parameters, rel=0.05)


@given(shape=shapes, seed=seeds, gaps=st.booleans())
def test_information_and_gradient_match_the_jacobian(shape, seed, gaps):
    rng = np.random.default_rng(seed)
    model, X = random_cp(shape, 2, rng), rng.standard_normal(shape)
    present = np.indices(shape).sum(axis=0) % 3 > 0 if gaps else np.ones(shape, bool)
    J, data = jacobian(model.factors, present), data_of(np.where(present, X, np.nan))
    np.testing.assert_allclose(dense_information(model.factors, data if gaps else None), J.T @ J, atol=1e-10)
    gradient = np.vstack(contract_all(data, lambda _: [(tuple(map(slice, shape)), X * present)], model.factors))
    np.testing.assert_allclose(gradient.ravel(), J.T @ X[present], atol=1e-10)
    if not gaps:
        move = separable_solve(model.factors, data.coverage, gradient, 0.1).ravel()
        np.testing.assert_allclose(J.T @ J @ move + 0.1 * move, gradient.ravel(), atol=0.02)


@pytest.mark.parametrize("exact", [False, True])
def test_covariance_is_the_pseudo_inverse(exact):
    rng, shape = np.random.default_rng(0), (5, 6, 7)
    model, present = random_cp(shape, 3, rng), rng.random(shape) < (0.8 if exact else 1)
    J, data = jacobian(model.factors, present), data_of(np.where(present, 1.0, np.nan))
    covariance, direction = Covariance(model.factors, data, exact=exact), J.T @ rng.standard_normal(len(J))
    expected = direction @ np.linalg.pinv(J.T @ J, 1e-10) @ direction
    assert direction @ covariance.times(direction.reshape(-1, 3)).ravel() == pytest.approx(expected, rel=1e-6)
    columns = [covariance.times(unit.reshape(-1, 3)).ravel() for unit in np.eye(len(direction))]
    np.testing.assert_allclose(covariance.diagonal().ravel(), np.diagonal(columns), rtol=1e-6)


@given(seed=seeds)
def test_nonnegative_rows_match_scipy(seed):
    rng = np.random.default_rng(seed)
    design, target = rng.standard_normal((60, 3)), rng.standard_normal(60)
    rows = solve_rows(np.zeros((1, 3)), (design.T @ design)[None], -(target @ design)[None], 0, nonnegative=True)[0]
    np.testing.assert_allclose(rows[0], optimize.nnls(design, target)[0], atol=1e-4)


@pytest.mark.parametrize("kind", ["cp", "nonnegative"])
@pytest.mark.parametrize("tune", [tuning.pilot, tuning.gentle, tuning.efficient])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_the_objective_is_as_stated_and_never_rises(kind, tune, missing):
    rng, shape = np.random.default_rng(0), (18, 20, 22)
    truth = random_cp(shape, 2, rng, kind == "nonnegative")
    spread = (1 + np.abs(dense(truth))) * np.exp(rng.uniform(-1, 1, 22))
    X = np.where(rng.random(shape) < missing, np.nan, dense(truth) + 0.2 * spread * rng.standard_cauchy(shape))
    objective = tune(data_of(X), truth, None)
    start = truth.scaled([rng.uniform(0.7, 1.3, size) for size in shape])
    solution = minimise(objective, start, 0.01, 50)
    assert np.all(np.diff(solution.values) <= 0)
    assert solution.values[-1] < objective.evaluate(objective.whiten(truth)).value < solution.values[0]

    scale = tl.cp_to_tensor((None, [s[:, None] for s in objective.scales])) if objective.scales else 1
    widening, loss = 1 + objective.growth * np.abs(dense(truth)) / scale, objective.loss
    loss = replace(loss, cap=np.minimum(loss.cap, objective.gross / scale / widening))
    centred = np.nan_to_num((X - dense(solution.model)) / scale / widening - loss.centre)
    rho = loss._within_cap(centred.clip(-loss.cap, loss.cap))[0]
    cost = objective.penalty / 2 * np.abs(solution.whitened.weights).sum()
    expected = np.sum(widening**2 * rho, where=~np.isnan(X)) / loss.slope + cost
    assert solution.values[-1] == pytest.approx(expected, rel=1e-6)
