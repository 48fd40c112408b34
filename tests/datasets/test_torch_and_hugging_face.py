import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils.data import Subset, TensorDataset
from torchvision.datasets import ImageFolder

from auditkit.core.errors import InputError
from auditkit.datasets import load_dataset

PIXELS = torch.randint(0, 256, (3, 3, 5, 7), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def test_an_image_folder_is_read_by_its_class_names_and_not_its_numbers(tree):
    folder = ImageFolder(tree("Drowsy/a.png", "Non Drowsy/b.png", "Non Drowsy/c.png"))
    dataset = load_dataset(Subset(folder, [2, 0]))
    assert (dataset.ids.tolist(), dataset.targets.tolist()) == (["Non Drowsy/c.png", "Drowsy/a.png"], [0, 1])


@pytest.mark.parametrize("images", [PIXELS, PIXELS / 255], ids=["uint8", "float"])
def test_tensors_come_back_as_the_same_pixels(images):
    dataset = load_dataset(TensorDataset(images, torch.tensor([1, 0, 1])), subjects=["a", "a", "b"])
    assert np.array_equal(dataset.read(), PIXELS.permute(0, 2, 3, 1))
    assert dataset.targets.tolist() == [1, 0, 1]


def test_normalised_or_augmented_tensors_are_refused():
    class Noisy(TensorDataset):
        def __getitem__(self, row):
            return torch.rand(3, 5, 7), 0

    with pytest.raises(InputError, match="Normalize"):
        load_dataset(TensorDataset(PIXELS / 127.5 - 1, torch.zeros(3)))
    with pytest.raises(InputError, match="random transforms"):
        load_dataset(Noisy(PIXELS))


def test_a_hugging_face_dataset_keeps_its_class_names_and_columns(tree):
    hub = pytest.importorskip("datasets")
    root = tree("a.png", "b.png")
    images = [str(root / "a.png"), {"bytes": (root / "b.png").read_bytes(), "path": None}]
    features = {"photo": hub.Image(), "label": hub.ClassLabel(names=["Drowsy", "Non Drowsy"])}
    features |= {"subject": hub.Value("string"), "age": hub.Value("int32")}
    columns = {"photo": images, "label": [0, 1], "subject": ["007", "7"], "age": [30, 60]}
    source = hub.Dataset.from_dict(columns, features=hub.Features(features))
    dataset = load_dataset(source.select([1, 0]).with_format("numpy"))
    assert [image.max() for image in dataset.read()] == [1, 0]
    assert (dataset.targets.tolist(), dataset.subjects.tolist()) == ([0, 1], ["7", "007"])
    assert dataset.attributes.to_dict("list") == {"age": [60, 30]}
    with pytest.raises(InputError, match="one of them"):
        load_dataset(hub.DatasetDict(train=source))


def test_a_torch_dataset_that_reads_through_one_handle_can_be_read_from_several_threads():
    class Seeking(TensorDataset):
        def __getitem__(self, row):
            self.place = row
            time.sleep(0.001)  # lets another thread in
            return super().__getitem__(self.place)

    dataset = load_dataset(Seeking(PIXELS, torch.zeros(3)))
    with ThreadPoolExecutor(3) as pool:
        images = list(pool.map(lambda row: dataset.read([row])[0], range(3)))
    assert np.array_equal(images, PIXELS.permute(0, 2, 3, 1))
