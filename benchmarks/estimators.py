"""Tables for the rank-one estimators."""

import math
from functools import partial

import numpy as np
import obvious
import pyttb
import rivals
from inputs import label, sine, spiked, threshold, with_gaps
from scipy.sparse.linalg import svds
from timing import header, peak_bytes, row, seconds, timed

import spikecore as sc

ODD_SHAPES = [(20, 20, 20), (2000, 1500), (50,) * 4, (22,) * 5, (10000, 30, 20), (5, 700, 1000)]
# Beyond this, a method that forms a square matrix for every mode is left out.
_LONGEST_MODE = 1000
# A tolerance on the sine that is far below the statistical error, as pyttb's is.
_ENOUGH = 1e-2


def _als(sample, init, target):
    return rivals.cp_als(
        pyttb.tensor(sample.tensor), 1, init, lambda model: sine(model.factor_matrices, sample), target
    )


def least_squares(sized):
    """Rank one in Gaussian noise against pyttb's `cp_als`, from random starts (the median) or from `nvecs`."""
    header("tensor", "weight / threshold", "ours", "seconds", "sine", "its start", "seconds", "sine", "pyttb / ours")
    for size, strength in [(200, 3), (200, 10), (400, 3), (400, 10)]:
        sample = spiked(shape := sized((size,) * 3), strength)
        target = sine(sc.tensor_svd(sample.tensor).factors, sample)
        theirs = {init: _als(sample, init, target) for init in ("random", "nvecs")}
        for name, estimator, init in [
            ("`tensor_svd`", sc.tensor_svd, "random"),
            (f"`tensor_svd(tol={_ENOUGH})`", partial(sc.tensor_svd, tol=_ENOUGH), "random"),
            ("`fit`", sc.fit, "random"),
            ("`power_iteration`", sc.power_iteration, "nvecs"),
            (f"`power_iteration(tol={_ENOUGH})`", partial(sc.power_iteration, tol=_ENOUGH), "nvecs"),
        ]:
            ours, spike = timed(partial(estimator, sample.tensor))
            cells = (ours, sine(spike.factors, sample), init, *theirs[init], theirs[init][0] / ours)
            row(label(shape), strength, name, *cells)


def unfoldings(sized):
    """`hosvd` against pyttb's sequential HOSVD, and `square_unfolding` against SciPy's `svds` on the same unfolding."""
    header("tensor", "ours", "seconds", "sine", "rival's seconds", "its sine", "rival / ours")
    for shape in map(sized, [(250,) * 3, *ODD_SHAPES]):
        sample = spiked(shape)
        X, pairs = sample.tensor, [(sc.square_unfolding, partial(_by_svds, sample.tensor))]
        if max(shape) <= _LONGEST_MODE:
            pairs.append((sc.hosvd, partial(rivals.hosvd, pyttb.tensor(X))))
        for estimator, rival in pairs:
            (ours, spike), (theirs, factors) = timed(partial(estimator, X)), timed(rival)
            cells = (ours, sine(spike.factors, sample), theirs, sine(factors, sample), theirs / ours)
            row(label(shape), f"`{estimator.__name__}`", *cells)


def _by_svds(X):
    cut = (X.ndim + 1) // 2
    left, _, right = svds(X.reshape(math.prod(X.shape[:cut]), -1), 1, tol=_ENOUGH, random_state=0)
    parts = left.reshape(X.shape[:cut]), right.reshape(X.shape[cut:])
    return [obvious.left_vector(obvious.unfold(part, mode)) for part in parts for mode in range(part.ndim)]


def robust(sized):
    """`robust_hosvd` in Pareto(2.1) noise, with 6 groups and the true weight, against the same in plain NumPy."""
    header("tensor", "seconds", "sine", "NumPy's seconds", "its sine", "NumPy / ours", "with no options: seconds")
    for shape in map(sized, [(250,) * 3, (50,) * 4, (5, 700, 1000)]):
        sample = spiked(shape, noise=sc.noise.Pareto(2.1))
        X, weight, rng = sample.tensor, sample.spike.weight, np.random.default_rng(0)
        ours, spike = timed(partial(sc.robust_hosvd, X, groups=6, weight_guess=weight, sigma=1))
        theirs, factors = timed(partial(obvious.robust_factors, X, 6, weight, rng))
        cells = (ours, sine(spike.factors, sample), theirs, sine(factors, sample), theirs / ours)
        row(label(shape), *cells, seconds(partial(sc.robust_hosvd, X)))


def shapes(sized):
    """Every function with its defaults on odd inputs, in passes (the time of a sum of squares), and its sine."""
    functions = [sc.hosvd, sc.recursive_unfolding, sc.power_iteration, sc.tensor_svd, sc.spectral_norm]
    functions += [sc.robust_hosvd, sc.robust_tensor_svd, sc.fit, sc.decompose, sc.denoise]
    header("tensor", "a pass, seconds", "`cp_als`, random", *(f"`{function.__name__}`" for function in functions))
    forms = {"": np.asarray, ", Fortran": np.asfortranarray, ", float32": np.float32}
    forms[", 30% missing"] = partial(with_gaps, share=0.3)
    for shape, form in [*((shape, "") for shape in ODD_SHAPES), *(((200,) * 3, form) for form in forms)]:
        sample = spiked(shape := sized(shape))
        X = forms[form](sample.tensor)
        unit, complete = seconds(partial(np.dot, X.ravel("K"), X.ravel("K"))), not np.isnan(X).any()
        runs = [_als(sample, "random", sine(sc.tensor_svd(X).factors, sample)) if not form else None]
        for function in functions:
            takes_it = complete or function in (sc.fit, sc.decompose, sc.denoise)
            if takes_it and not (function.__name__.startswith("robust") and max(shape) > _LONGEST_MODE):
                spent, result = timed(partial(function, X))
                runs.append((spent, _sine_of(result, sample)))
            else:
                runs.append(None)
        row(label(shape) + form, unit, *(f"{run[0] / unit:.0f} ({run[1]:.2f})" if run else "" for run in runs))


def _sine_of(result, sample):
    """For a result of any rank, that of its first component."""
    factors = result.subspaces if isinstance(result, sc.Denoised) else result.factors
    if not all(factor.size for factor in factors):
        return 1.0
    return sine([factor.reshape(len(factor), -1)[:, 0] for factor in factors], sample)


def growth(sized):
    """Ten times the entries, as only the last mode grows; and the larger run's memory beyond the tensor."""
    small = sized((80, 80, 80, 4))
    large = (*small[:-1], 10 * small[-1])
    header(f"{label(small)}, then × {large[-1]}", "seconds", "then", "ratio", "memory / the tensor's", "sine")
    samples = [sc.simulate(shape, weight=3 * threshold(large), rng=0) for shape in (small, large)]
    for f in (sc.hosvd, sc.power_iteration, sc.tensor_svd, sc.robust_tensor_svd, sc.fit, sc.decompose, sc.denoise):
        first, (then, result) = seconds(partial(f, samples[0].tensor)), timed(partial(f, X := samples[1].tensor))
        row(
            f"`{f.__name__}`",
            first,
            then,
            then / first,
            peak_bytes(partial(f, X)) / X.nbytes,
            _sine_of(result, samples[1]),
        )
