"""The shared work behind Figures 4-7 equals the public functions."""

from functools import partial

import pytest

import spikecore as sc
from spikecore.papers.first_factor import first_factors

ESTIMATORS = [
    sc.hosvd,
    partial(sc.robust_tensor_svd, groups=6, weight_guess=3000, sigma=1, rng=2),
    partial(sc.robust_hosvd, groups=6, theta=0.2, rng=2),
    partial(sc.robust_hosvd, groups=1),
    sc.robust_tensor_svd,
    lambda X: sc.square_unfolding(X).factors,
]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-3)])
@pytest.mark.parametrize("shape", [(70, 66, 75), (170, 200), (12, 14, 13, 15)])
@pytest.mark.parametrize("chosen", [ESTIMATORS, ESTIMATORS[:1]])
def test_any_weight_from_one_draw(chosen, shape, dtype, tolerance):
    def draw(weight):
        return sc.simulate(shape, weight=weight, noise=sc.noise.Pareto(2.1), rng=1, dtype=dtype)

    calls = [(weight, estimator) for weight in (30, 80, 900) for estimator in chosen]
    for (weight, estimator), found in zip(calls, first_factors(draw(30), calls), strict=True):
        expected = estimator(draw(weight).tensor)
        assert sc.sin_angle(found, getattr(expected, "factors", expected)[0]) < tolerance
