"""What `spikecore reproduce` does: fill the store, then run the notebooks."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import joblib
from tqdm import tqdm

from spikecore.reproduce import execution, experiments, paths, runner  # noqa: F401  (`experiments` fills the registry.)
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.parameters import as_value, require_known

_OVERVIEW = "00_start_here"
# Notebook 03 draws Theorem 2.3 from an experiment that belongs to notebook 04.
_BORROWED = {"03_tensor_svd": ["rates"]}


def _shown_in(notebook: str) -> list[str]:
    names = [name for name, declared in REGISTRY.items() if notebook in (declared.notebook, _OVERVIEW)]
    return [name for name in names + _BORROWED.get(notebook, []) if not REGISTRY[name].needs_download]


def _select(only: list[str]) -> tuple[list[str], list[str]]:
    """Return the notebooks to run, and the experiments that options apply to."""
    notebooks, chosen = set(), []
    numbered = {name[:2]: name for name in paths.notebook_names()}
    for name in only or numbered.values():
        name = numbered.get(name, name.removesuffix(".ipynb"))
        require_known("experiment or notebook", name, [*REGISTRY, *numbered.values()])
        notebooks.add(REGISTRY[name].notebook if name in REGISTRY else name)
        chosen += [name] if name in REGISTRY else _shown_in(name)
    return sorted(notebooks), list(dict.fromkeys(chosen))


def _grids(arguments: Namespace, chosen: list[str]) -> dict[str, dict[str, Any]]:
    given = dict(arguments.parameter)
    if arguments.replicates is not None:
        given["replicates"] = as_value("replicates", arguments.replicates, int, 1)
    known = {name: [*REGISTRY[name].axes, "replicates", "seed"] for name in chosen}
    accepted = sorted({"replicates"}.union(*known.values()))
    for key in given:
        require_known("parameter", key, accepted)
    return {name: {key: value for key, value in given.items() if key in known[name]} for name in chosen if given}


def _destinations(arguments: Namespace) -> tuple[Path, Path]:
    """Return the folder that gets `figures/`, and the one that gets the pages."""
    if arguments.out:
        out = Path(arguments.out).expanduser().resolve()
        if out == paths.ROOT:
            raise ValueError(f"--out {arguments.out} would overwrite the source notebooks; choose another folder")
        return out, out
    pages = Path("build" if arguments.profile == "quick" else "build/paper").resolve()
    standard = arguments.profile == "paper" and not arguments.parameter and arguments.replicates is None
    return paths.ROOT if standard and paths.IS_CHECKOUT else pages, pages


def reproduce(arguments: Namespace) -> None:
    notebooks, chosen = _select(arguments.only)
    jobs = None if arguments.jobs is None else as_value("jobs", arguments.jobs, int, 1)
    grids, (out, pages) = _grids(arguments, chosen), _destinations(arguments)
    needed = (
        chosen if arguments.rows_only else chosen + [name for notebook in notebooks for name in _shown_in(notebook)]
    )
    plans = [REGISTRY[name].plan(arguments.profile, **grids.get(name, {})) for name in dict.fromkeys(needed)]

    reuse = paths.STORED if arguments.profile == "paper" else None
    with execution.connect(arguments.scheduler) as client:
        for plan in plans:
            runner.run(plan, out / "figures" / "data", reuse=reuse, jobs=jobs, client=client, progress=True)
    if arguments.rows_only:
        print(f"Rows: {out / 'figures' / 'data'}")
        return

    from spikecore.reproduce import publishing

    (pages / "notebooks").mkdir(parents=True, exist_ok=True)
    parameters = {"profile": arguments.profile, "out": str(out), "grids": json.dumps(grids) if grids else None}
    pool = joblib.Parallel(min(jobs or joblib.cpu_count(), len(notebooks)), return_as="generator_unordered")
    runs = pool(joblib.delayed(publishing.execute)(name, pages / "notebooks", parameters) for name in notebooks)
    list(tqdm(runs, "notebooks", len(notebooks), unit="notebook"))
    if arguments.profile == "quick":
        print("These figures and verdicts come from small sizes; --profile paper gives the papers' sizes.")
    print(f"Figures: {out / 'figures'}\nPages:   {publishing.write_index(pages, arguments.profile)}")
