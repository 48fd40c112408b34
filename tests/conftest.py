import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real datasets."""
    folder = os.environ.get("AUDITKIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("AUDITKIT_DATA does not name a folder")
    return Path(folder)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")
