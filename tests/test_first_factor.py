"""The shared work behind Figures 4-7 equals the public functions."""

import pytest

import spikecore as sc
from spikecore.reproduce.first_factor import FirstFactor
from spikecore.robust import Tuning


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-3)])
@pytest.mark.parametrize("weight", [30, 80, 900])
@pytest.mark.parametrize(
    ("public", "law", "options"),
    [
        (sc.robust_tensor_svd, sc.noise.Pareto(2.1), {"weight_guess": 3000, "sigma": 1}),
        (sc.robust_hosvd, sc.noise.Mixture(0.1, 70), {"theta": 0.2}),
    ],
)
def test_any_weight_from_one_draw(public, law, options, weight, dtype, tolerance):
    def draw(weight):
        return sc.simulate((70, 66, 75), weight=weight, noise=law, rng=1, dtype=dtype)

    shared, X = FirstFactor(draw(30), 6, 2, split=public is sc.robust_tensor_svd), draw(weight).tensor
    assert sc.sin_angle(shared.hosvd(weight), sc.hosvd(X).factors[0]) < tolerance
    expected = public(X, groups=6, rng=2, **options).factors[0]
    assert sc.sin_angle(shared.robust(weight, Tuning(**options)), expected) < tolerance
