"""What any experiment needs: grids, a store, workers, a plot style and pages. The science is in the notebooks."""

from spikecore.reproduce.catalogue import from_notebook
from spikecore.reproduce.storage.outputs import collect

__all__ = ["collect", "from_notebook"]
