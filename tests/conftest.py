import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of outside data, with `published/` and `corpus/`."""
    if not (folder := os.environ.get("TRUEODDS_DATA")):
        pytest.skip("set TRUEODDS_DATA to the folder of published predictions")
    return Path(folder)
