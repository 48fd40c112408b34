import pytest

from auditkit.datasets import load_dataset
from auditkit.evaluation.reading import small_faces


def _loaded(path, step=1):
    dataset = load_dataset(path).select(slice(None, None, step))
    return dataset, small_faces(dataset.read())


@pytest.fixture(scope="session")
def utkface(data):
    return _loaded(data / "utkface")


@pytest.fixture(scope="session")
def mrl(data):
    return _loaded(data / "mrl_eyes", 2)


@pytest.fixture(scope="session")
def cew(data):
    return _loaded(data / "cew_eyes", 3)
