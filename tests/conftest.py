import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data_file():
    """Return the path of a third-party data file, or skip the test."""

    def find(name):
        path = Path(os.environ.get("SPIKECORE_DATA", "no such folder")) / name
        if not path.exists():
            pytest.skip(f"{name} is not distributed with spikecore; set SPIKECORE_DATA to a folder that has it")
        return path

    return find
