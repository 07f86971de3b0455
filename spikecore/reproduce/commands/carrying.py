"""`spikecore carry-over`."""

from argparse import Namespace
from functools import partial
from pathlib import Path

from spikecore.reproduce import paths, runner
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.parameters import require_known
from spikecore.reproduce.storage import validity
from spikecore.reproduce.storage.store import Store


def run(arguments: Namespace) -> None:
    if not arguments.out and not paths.IS_CHECKOUT:
        raise ValueError("give --out, the folder that holds your figures/data")
    folder = Path(arguments.out).expanduser() / "figures" / "data" if arguments.out else paths.STORED
    if not folder.is_dir():
        raise ValueError(f"there are no stored rows in {folder}")
    for name in arguments.experiments:
        require_known("experiment", name, REGISTRY.names())
    for name in arguments.experiments or REGISTRY.names():
        plan, store = REGISTRY[name].plan(arguments.profile), Store(folder, REGISTRY[name])
        if old := validity.outdated(store, plan.stamps()):
            with store.writing():
                outcome = validity.carry_over(store, old, plan, partial(runner.run, progress=True))
            for estimator in old:
                count, same = outcome.get(estimator, (0, False))
                result = "agree, so all are kept" if same else "do not show it unchanged, so it must be computed again"
                print(f"{name}, {estimator}: {count} rows {result}", flush=True)
