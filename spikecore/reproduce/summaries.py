"""Statistics that both the claims and the notebooks take from rows."""

from typing import Any

import numpy as np
import pandas as pd


def slope(values: pd.Series) -> float:
    """The slope of a series against its index, on log-log axes."""
    if len(values) < 2 or not np.all(values > 0):
        return float("nan")
    return float(np.polyfit(np.log(values.index.to_numpy(float)), np.log(values.to_numpy(float)), 1)[0])


def exponent(rows: pd.DataFrame, x: str, y: str) -> tuple[float, float]:
    """The least-squares slope of log y on log x over all rows, and the half-width of its 95% interval."""
    if rows[x].nunique() < 2 or len(rows) < 4:
        return float("nan"), float("nan")
    coefficients, covariance = np.polyfit(np.log(rows[x]), np.log(rows[y]), 1, cov=True)
    return float(coefficients[0]), 1.96 * float(np.sqrt(covariance[0, 0]))


def crossing(curve: pd.Series, level: float) -> float:
    """Where a curve last crosses `level`, interpolated against the logarithm of its index."""
    gaps, logs = curve.to_numpy() - level, np.log(curve.index.to_numpy(float))
    changes = np.flatnonzero(gaps[:-1] * gaps[1:] <= 0)
    if not changes.size:
        return float("nan")
    i = changes[-1]
    return float(np.exp(logs[i] + (logs[i + 1] - logs[i]) * gaps[i] / (gaps[i] - gaps[i + 1])))


def thresholds(rows: pd.DataFrame, measure: str, level: float, power: float) -> pd.Series:
    """For each size d, the weight ``amplitude * d**power`` at which the median of `measure` reaches `level`."""
    curves = rows.pivot_table(measure, "amplitude", "d", "median")
    return curves.apply(crossing, level=level) * curves.columns.to_numpy() ** power


def where(rows: pd.DataFrame, **values: Any) -> pd.DataFrame:
    """The rows whose columns have these values, or lie in these lists."""
    for column, value in values.items():
        rows = rows[rows[column].isin(value if isinstance(value, list) else [value])]
    return rows


def within(values: Any, low: float, high: float) -> Any:
    """For each value, whether it lies in the range; NaN does not."""
    array = np.asarray(values, float)
    return (low <= array) & (array <= high)


def span(values: Any, digits: int = 2) -> str:
    """The range of some numbers, as text."""
    array = np.asarray(values, float).ravel()
    if not (known := array[~np.isnan(array)]).size:
        return "undefined"
    low, high = (f"{round(value, digits) + 0.0:.{digits}f}" for value in (known.min(), known.max()))
    return (low if low == high else f"{low} to {high}") + (" or undefined" if known.size < array.size else "")
