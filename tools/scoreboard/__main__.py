"""Score `denoise`, or `decompose`'s ranks. Run it as `python -m tools.scoreboard`; their manuals say more."""

import argparse
import pkgutil
import time
import warnings

import joblib
import numpy as np
import pandas as pd

from tools.scoreboard import draws, known, real, replication, rivals

CLEARLY_WORSE, GOOD = 1.2, 0.8  # Errors over that of the input or of zeros, whichever is less.
remembered = joblib.Memory("build/scoreboard", verbose=0).cache


def scored(estimator, case):
    with warnings.catch_warnings(record=True, action="always") as caught:
        started, estimate = time.perf_counter(), estimator(case.Y).tensor
        seconds = time.perf_counter() - started
    row = {"name": case.name, "task": case.task, "error": case.error(estimate), "seconds": seconds}
    row["warning"] = " ".join(str(one.message) for one in caught)
    if case.ranks is None:
        return row | {"rival": remembered(rivals.least_error)(case)}
    gaps, rounding = np.isnan(case.Y), 1e-3
    plain = np.clip(case.error(case.Y, ~gaps), rounding, 1)
    # A gap is judged on the scale of the whole truth too, since the truth there may be nearly 0.
    zeros = np.linalg.norm(case.truth[gaps]) + 0.1 * np.linalg.norm(case.truth) * gaps.mean() ** 0.5
    fills = np.linalg.norm((np.nan_to_num(estimate) - case.truth)[gaps]) / (zeros or 1)
    rival = case.bound or min(remembered(rivals.tucker_error)(case, case.ranks), case.error(case.Y), 1)
    row |= {"error": max(row["error"], rounding), "rival": max(rival, rounding)}
    return row | {"over_plain": np.fmax(case.error(estimate, ~gaps) / plain, fills)}


def summary(rows):
    def geometric(ratios):
        return np.exp(np.log(ratios).mean())

    ratios, line = rows.error / rows.rival, {"cases": len(rows), "seconds": rows.seconds.sum()}
    line |= {"error": geometric(rows.error), "over rival": geometric(ratios), "worst": ratios.max()}
    if "earlier" in rows:
        line |= {"over earlier": geometric(rows.error / rows.earlier), "worst ": (rows.error / rows.earlier).max()}
    if "over_plain" in rows:
        line["silent failures"] = ((rows.over_plain > CLEARLY_WORSE) & (rows.warning == "")).sum()
        line["good but warned"] = (rows.warning[rows.over_plain < GOOD] != "").mean()
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "inputs", choices=["real", "guiding", "aside", "draws", "known", "ranks"], help="guiding and aside make up real"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000, help="of random draws")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--estimator", default="spikecore:denoise", help="yours must return something with a .tensor")
    parser.add_argument("--save", help="a CSV file for every case's result")
    parser.add_argument("--against", help="such a file, from an earlier version with the same seed")
    options = parser.parse_args()
    if options.inputs == "ranks":
        print(pd.DataFrame(replication.lines(options.seed, options.jobs)).to_markdown(index=False, floatfmt=".2g"))
        return
    if options.inputs == "draws":
        cases = (draws.draw(options.seed, number) for number in range(options.count))
    elif options.inputs == "known":
        cases = known.cases(options.seed)
    else:
        unwanted = {"guiding": True, "aside": False}.get(options.inputs)
        cases = (case for case in real.cases(options.seed) if (case.name in real.SET_ASIDE) != unwanted)
    estimator = pkgutil.resolve_name(options.estimator)
    rows = pd.DataFrame(joblib.Parallel(options.jobs)(joblib.delayed(scored)(estimator, case) for case in cases))
    if options.save:
        rows.to_csv(options.save, index=False)
    if options.against:
        rows = rows.merge(
            pd.read_csv(options.against, dtype={"name": str})[["name", "task", "error"]].rename(
                columns={"error": "earlier"}
            )
        )
    lines = {task: summary(part) for task, part in [*rows.groupby("task", sort=False), ("all", rows)]}
    print(pd.DataFrame(lines).T.to_markdown(floatfmt=".3g"))


if __name__ == "__main__":
    main()
