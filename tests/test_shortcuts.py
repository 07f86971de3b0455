"""A start from a share of the fibres must be taken on easy tensors, and must never change an answer."""

from dataclasses import replace

import literal
import numpy as np
import pytest

import spikecore as sc
from spikecore.core import shares
from spikecore.core.kernels import gram
from spikecore.core.shares import gram_until_clear
from spikecore.core.singular import top_eigenpairs
from spikecore.core.tensor import Tensor
from spikecore.papers import power, shortcuts

SHAPE = (104, 120, 128)
THRESHOLD = np.prod(SHAPE) ** 0.25


@pytest.fixture(autouse=True)
def _every_tensor_counts_as_large(monkeypatch):
    monkeypatch.setattr(power, "_LARGE", 0)
    monkeypatch.setattr(shares, "_ACROSS", 1)


def component(weight, seed, support=SHAPE):
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal(n) * (rng.permutation(n) < k) for n, k in zip(SHAPE, support, strict=True)]
    return weight * THRESHOLD * literal.outer([literal.unit(factor) for factor in factors])


def noise(law=None):
    return sc.simulate(SHAPE, weight=0, noise=law or sc.noise.Gaussian(), rng=0).tensor


def sharing_a_factor(mode):
    """Two components of nearly equal weight, parallel in one mode and orthogonal in the others."""
    rng = np.random.default_rng(1)
    pairs = [np.linalg.qr(rng.standard_normal((size, 2)))[0].T for size in SHAPE]
    pairs[mode][1] = pairs[mode][0]
    first, second = map(literal.outer, zip(*pairs, strict=True))
    return THRESHOLD * (6 * first + 6.1 * second)


def in_separate_slices():
    """The lighter component is on fewer slices, so that all the longest fibres are its own."""
    few = 1.0 * (np.arange(SHAPE[0]) < 0.3 * SHAPE[0])
    level, waves = np.ones(SHAPE[1]), [np.cos(np.pi * k * np.arange(SHAPE[2])) for k in (0, 1)]
    light, heavy = (
        literal.outer([*map(literal.unit, (rows, level, wave))])
        for rows, wave in zip((few, 1 - few), waves, strict=True)
    )
    return THRESHOLD * (20 * light + 22 * heavy)


DOUBTFUL = {
    "a larger one with smaller entries": lambda: noise() + in_separate_slices(),
    "a larger entry": lambda: noise() + component(6, 1) + component(6.2, 2, (1, 1, 1)),
    "a larger fibre": lambda: noise() + component(6, 1) + component(6.2, 2, (104, 1, 1)),
    "a larger slice": lambda: noise() + component(6, 1) + component(6.2, 2, (1, 120, 128)),
    "a larger block": lambda: noise() + component(6, 1) + component(6.2, 2, (20, 20, 20)),
    "two nearly equal": lambda: noise() + component(6, 1) + component(6.02, 2),
    "a shared first factor": lambda: noise() + sharing_a_factor(0),
    "a shared last factor": lambda: noise() + sharing_a_factor(2),
    "heavy tails": lambda: noise(sc.noise.Cauchy()) + component(6, 1),
    "the threshold": lambda: noise() + component(1.2, 1),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubtful_tensor_gets_the_whole_search(case):
    tensor = Tensor(DOUBTFUL[case]())
    if (start := shortcuts.dominant_start(tensor, tensor)) is not None:
        assert case == "heavy tails"  # There the largest entry may itself dominate.
        assert max(map(sc.sin_angle, start, power.peak_start(tensor))) < 0.1
    if (start := shortcuts.near_hosvd(tensor, tensor)) is not None:
        assert case == "heavy tails"
        assert max(map(sc.sin_angle, start, sc.hosvd(tensor.array).factors)) < 0.1


def test_noise_that_misleads_hosvd_in_one_mode_is_noticed():
    X = noise() + component(6, 1)
    X[:, 7] *= 3
    assert shortcuts.near_hosvd(Tensor(X), Tensor(X)) is None


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("support", [SHAPE, (1, 120, 128), (5, 5, 5)])
def test_a_dominant_component_is_found_the_short_way_and_is_the_same(support, order):
    X = np.asarray(noise() + component(6, 1, support) + component(2, 2), order=order)
    assert shortcuts.dominant_start(Tensor(X), Tensor(X))
    assert shortcuts.near_hosvd(Tensor(X), Tensor(X))
    assert sc.sin_angle(sc.tensor_svd(X), sc.tensor_svd(X, starts=2)) < 1e-8
    assert sc.sin_angle(sc.power_iteration(X), sc.power_iteration(X, init=sc.hosvd(X))) < 1e-8


@pytest.mark.filterwarnings("ignore::spikecore.ConvergenceWarning")
@pytest.mark.parametrize("options", [{"max_iter": 1}, {"tol": 0.1}], ids=str)
def test_a_power_iteration_that_stops_early_started_from_hosvd(options):
    X = noise() + component(6, 1)
    assert sc.sin_angle(sc.power_iteration(X, **options), sc.power_iteration(X, init=sc.hosvd(X), **options)) < 1e-6


@pytest.mark.parametrize("mode", range(3))
def test_the_share_follows_the_difficulty(mode):
    def share_used(X, count=1):
        tensor = replace(Tensor(np.rint(10 * X).clip(-127, 127).astype(np.int8)), precision=np.float32)
        return np.trace(gram_until_clear(tensor, mode, count)) / np.trace(gram(tensor, [mode]))

    strong = noise() + component(8, 1)
    assert share_used(strong) < 0.5
    assert share_used(strong, count=2) == share_used(noise()) == 1
    assert share_used(noise() * np.random.default_rng(0).uniform(1, 1.5, SHAPE[2])) == 1


@pytest.mark.parametrize("kind", ["noise", "rank one", "identity", "negative"])
def test_lanczos_iteration_finds_the_top_eigenpairs(kind):
    A = np.random.default_rng(0).standard_normal((200, 200))
    matrix = {"noise": A + A.T, "rank one": np.outer(A[0], A[0]), "identity": np.eye(200)}.get(kind)
    matrix = A + A.T - 100 * np.outer(A[0], A[0]) if matrix is None else matrix
    (value,), vector = top_eigenpairs(matrix)
    assert value == pytest.approx(np.linalg.eigvalsh(matrix)[-1], rel=1e-10)
    np.testing.assert_allclose(matrix @ vector, value * vector, atol=1e-12 * np.linalg.norm(matrix))
