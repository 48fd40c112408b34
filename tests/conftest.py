import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session")
def data():
    """The folder of real datasets."""
    folder = os.environ.get("AUDITKIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("AUDITKIT_DATA does not name a folder")
    return Path(folder)


def pytest_collectstart(collector):
    torch.manual_seed(0)


def pytest_runtest_setup(item):
    torch.manual_seed(0)  # so that a network's random weights do not depend on the tests that ran before
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")
