"""`python -m spikecore`, for where the command is not on the path."""

import sys

from spikecore.cli import main

if __name__ == "__main__":
    sys.exit(main())
