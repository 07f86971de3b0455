"""`spikecore reproduce`: fill the store, then run the notebooks."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import joblib

from spikecore.reproduce import paths, runner
from spikecore.reproduce.catalogue import outline
from spikecore.reproduce.claims import CLAIMS
from spikecore.reproduce.execution import cluster, progress_bar, workers
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.parameters import as_value, require_known
from spikecore.reproduce.plan import Plan
from spikecore.reproduce.study import Study


def _select(only: list[str]) -> dict[str, list[str]]:
    """For each notebook to run, the figures and experiments that are asked of it; none stands for all."""
    numbered = {name[:2]: name for name in paths.notebook_names()}
    calls = ((book, outline(book).arguments("wants") + outline(book).arguments("show")) for book in numbered.values())
    homes = {name: book for book, groups in calls for group in groups for name in group} | REGISTRY.homes()
    parts: dict[str, list[str]] = {}
    for name in only or numbered.values():
        name = numbered.get(name, name.removesuffix(".ipynb"))
        require_known("notebook, figure or experiment", name, [*homes, *numbered.values()])
        parts.setdefault(homes.get(name, name), []).append(name)
    return {book: [] if book in names else names for book, names in sorted(parts.items())}


def _needs(selection: dict[str, list[str]]) -> tuple[list[str], list[str]]:
    """The experiments that the selection draws, and the claims that it reports."""
    names: list[str] = []
    for book, only in selection.items():
        names += [
            name for group in outline(book).arguments("wants") if not only or {*only} & {*group} for name in group
        ]
    known = REGISTRY.homes()
    experiments = [name for name in dict.fromkeys(names) if name in known and not REGISTRY[name].needs_download]
    if any(outline(book).arguments("verdicts") for book in selection):
        claims = list(CLAIMS.homes())
        return list(dict.fromkeys(experiments + [used for name in claims for used in CLAIMS[name].uses])), claims
    reported = [name for book in selection for group in outline(book).arguments("report") for name in group]
    return experiments, [name for name in reported if {*CLAIMS[name].uses} <= {*experiments}]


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
        if out in (paths.ROOT, paths.NOTEBOOKS.parent):
            raise ValueError(f"--out {arguments.out} holds the source notebooks; choose another folder")
        return out, out
    pages = Path("build" if arguments.profile == "quick" else "build/paper").resolve()
    changed = arguments.parameter or arguments.replicates is not None or arguments.theme != "page"
    standard = arguments.profile == "paper" and not changed and paths.NOTEBOOKS.parent == paths.ROOT
    return paths.ROOT if standard and paths.IS_CHECKOUT else pages, pages


def claim_plans(study: Study, claims: list[str]) -> list[Plan]:
    judged = [CLAIMS[name] for name in claims if CLAIMS[name].applies_to(study)]
    return [plan for claim in judged for control in (False, True) for plan in claim.plans(study, control=control)]


def run(arguments: Namespace) -> None:
    selection = _select(arguments.only)
    experiments, claims = _needs(selection)
    jobs = None if arguments.jobs is None else as_value("jobs", arguments.jobs, int, 1)
    grids, (out, folder) = _grids(arguments, experiments), _destinations(arguments)
    study = Study(arguments.profile, grids=grids)
    plans = [study.plan(name) for name in experiments] + claim_plans(study, claims)

    reuse = paths.STORED if arguments.profile == "paper" else None
    with cluster.connect(arguments.scheduler) as client:
        for plan in plans:
            runner.run(plan, out / "figures" / "data", reuse=reuse, jobs=jobs, client=client, progress=True)
    if arguments.rows_only:
        print(f"Rows: {out / 'figures' / 'data'}")
        return

    parameters = {"profile": arguments.profile, "out": str(out), "theme": arguments.theme}
    index = _publish(selection, parameters | {"grids": json.dumps(grids) if grids else None}, folder, jobs)
    if arguments.profile == "quick":
        print("The figures and the notebooks are at small sizes. The pages set them beside the papers' sizes.")
    print(f"Figures: {out / 'figures'}\nPages:   {index}")


def _publish(selection: dict[str, list[str]], parameters: dict[str, Any], folder: Path, jobs: int | None) -> Path:
    from spikecore.reproduce.publishing import files, pages

    count, runs, failures = jobs or joblib.cpu_count(), {}, []
    is_varied = bool(parameters["grids"]) or parameters["theme"] != "page"
    # Never in this process, where nbclient would take Ctrl-C for itself.
    pool = workers.pool(max(count, 2), pre_dispatch=count, batch_size=1)
    done = pool(
        joblib.delayed(_executed)(name, parameters | {"only": only or None}) for name, only in selection.items()
    )
    for name, notebook, failure in progress_bar.track(done, "notebooks", len(selection), "notebook"):
        target = files.place_notebook(folder / "notebooks" / f"{name}.ipynb", notebook)
        runs[name] = pages.Run(notebook, target.name, is_varied)
        failures += [f"{target} {failure}"] if failure else []
    if failures:
        raise ValueError(failures[0])
    return pages.write(folder, parameters["profile"], runs)


def _executed(name: str, parameters: dict[str, Any]) -> tuple[str, Any, str | None]:
    from spikecore.reproduce.execution import notebook_run

    notebook, failure = notebook_run.execute(paths.NOTEBOOKS / f"{name}.ipynb", parameters)
    notebook_run.settle(notebook, {key: value for key, value in parameters.items() if key != "out"})
    return name, notebook, failure.account if failure else None
