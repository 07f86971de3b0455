"""`spikecore carry-over`."""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from spikecore.reproduce import paths, runner
from spikecore.reproduce.catalogue import outline
from spikecore.reproduce.experiment import REGISTRY
from spikecore.reproduce.parameters import require_known
from spikecore.reproduce.plan import estimator_of
from spikecore.reproduce.storage import validity
from spikecore.reproduce.storage.store import Store


def run(arguments: Namespace) -> None:
    if not arguments.out and not paths.IS_CHECKOUT:
        raise ValueError("give --out, the folder that holds your figures/data")
    folder = Path(arguments.out).expanduser() / "figures" / "data" if arguments.out else paths.STORED
    if not folder.is_dir():
        raise ValueError(f"there are no stored rows in {folder}")
    homes = REGISTRY.homes()
    if arguments.notebook:
        file = Path(arguments.notebook).expanduser().resolve()
        sys.path.insert(0, str(file.parent))  # As its kernel would, for the helpers beside it.
        homes = dict.fromkeys(outline(book := str(file).removesuffix(".ipynb")).decorated("experiment"), book)
    for name in arguments.experiments:
        require_known("experiment", name, homes)
    stored = [file.stem for file in sorted(folder.glob("*.csv"))]
    if not (arguments.experiments or arguments.notebook) and (unknown := [n for n in stored if n not in homes]):
        print(f"For {', '.join(unknown)}, give the --notebook that defines it", file=sys.stderr)
    for name in arguments.experiments or [name for name in homes if name in stored]:
        store = Store(folder, experiment := REGISTRY.borrow(homes[name], name))
        names = {estimator_of(row) for row in store.read()}
        stamps = experiment.stamps(names & experiment.methods.keys() if experiment.methods else names, tell=True)
        if stamps:
            compute = partial(runner.again, experiment, stamps=stamps, jobs=None, progress=True)
            with store.writing():
                for batch, found in validity.checked(store, stamps, None, compute):
                    if stamps[batch.estimator] not in batch.stamps:
                        result = f"must be computed again, since {found}" if found else "agree, so all are kept"
                        print(f"{name}, {batch.estimator}: {len(batch.rows):,} rows {result}", flush=True)
