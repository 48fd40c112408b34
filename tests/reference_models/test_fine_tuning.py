from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import auditkit_models as models
from auditkit import Auditor, Dataset, Drowsiness
from auditkit.core.errors import InputError
from auditkit.corruptions import Builtin
from auditkit.datasets import BOX
from auditkit_models.experiments.public_data import EYE_COLUMNS
from auditkit_models.experiments.swapped_eyes import swapped_eyes
from auditkit_models.experiments.turned_faces import turned_faces
from auditkit_models.training.examples import Examples
from auditkit_models.training.remedies import Remedies, find_remedies

QUIET = {"attacks": [], "corruptions": [], "analyses": [], "faces": "none"}


def stripes(count, prefix, *, negative=False, seed=0):
    """The class is which half is brighter, and the other way round in a darker `negative` camera."""
    random, classes = np.random.default_rng(seed), np.arange(count) % 2
    images = random.integers(40, size=(count, 24, 24))
    images[:, :12] += 100 * (classes != negative)[:, None, None]
    images[:, 12:] += 100 * (classes == negative)[:, None, None]
    if negative:
        images[:, :, ::4] += 100
    names = [f"{prefix}{row}" for row in range(count)]
    return Dataset(images.astype(np.uint8), classes, subjects=names, ids=names)


@pytest.fixture(scope="module")
def first(tiny):
    recipe = tiny("eyes-cnn", epochs=8, learning_rate=0.01, augmentation=models.Augmentation())
    return models.train(recipe.with_options(local=False), {"day": stripes(64, "day")}, name="first")


def accuracy(model, data):
    return model.auditor().run(data, **QUIET).metrics(metric="accuracy")["value"].item()


def test_fine_tuning_learns_the_new_data_and_remembers_all_that_was_seen(first, tmp_path):
    night, before = stripes(64, "night", negative=True, seed=1), first.network.state_dict()
    before = {name: tensor.clone() for name, tensor in before.items()}
    recipe = replace(models.fine_tuning_recipe(first), learning_rate=0.01)
    models.fine_tune(first, {"night": night}, recipe=recipe).save(tmp_path / "tuned.safetensors")
    tuned, test = models.load(tmp_path / "tuned.safetensors"), stripes(40, "test", negative=True, seed=2)
    assert accuracy(first, test) < 0.6 < 0.9 < accuracy(tuned, test)
    assert all(torch.equal(tensor, before[name]) for name, tensor in first.network.state_dict().items())
    assert "Fine-tuned from**: first, trained on day, 64 images" in models.card(tuned)
    for seen in (stripes(64, "day"), night):
        with pytest.raises(InputError, match="fair test"):
            tuned.held_out(seen)


@pytest.mark.parametrize(
    ("name", "task"), [("keypoints-capsnet", "keypoints"), ("recognition-capsnet", "recognition")]
)
def test_fine_tuning_starts_from_the_weights_and_keeps_what_each_output_means(faces, tiny, name, task):
    data = faces.dataset(task).select(slice(32))
    start = models.train(tiny(name), {"all": data})
    still = replace(models.fine_tuning_recipe(start), epochs=1, learning_rate=1e-9)
    tuned = models.fine_tune(start, {"some": data.select(slice(16, None))}, recipe=still, seed=1)
    assert tuned.record["task"] == start.record["task"]
    torch.testing.assert_close(
        *(list(each.network.parameters()) for each in (tuned, start)), atol=1e-5, rtol=0
    )
    with pytest.raises(InputError, match="keep those"):
        models.fine_tune(start, {"all": data}, recipe=replace(still, size=32))
    if task == "recognition":
        with pytest.raises(InputError, match="no output for"):
            models.fine_tune(start, {"strangers": faces.dataset(task)})


def test_each_image_is_drawn_as_often_as_its_weight_says():
    weights = torch.tensor([3.0, 0.5, 0.25, 0.25] * 16).double()
    examples = Examples(torch.zeros(64, 1, 16, 16), torch.arange(64), torch.zeros(64, 1, 2), None, weights)
    recipe = replace(models.RECIPES["eyes-cnn"], size=16, augmentation=models.Augmentation())
    torch.manual_seed(0)
    drawn = torch.cat([targets for _ in range(50) for _, targets in examples.batches(recipe)])
    np.testing.assert_allclose((drawn % 4).bincount() / 800, weights[:4], atol=0.05)


def test_a_report_gives_the_corruptions_that_harm_and_none_that_hide_the_eyes(first):
    random, classes = np.random.default_rng(0), np.arange(60) % 2
    images = (random.integers(60, size=(60, 24, 24)) + 40 + 120 * classes[:, None, None]).astype(np.uint8)
    by_brightness = Auditor(
        lambda images: images[:, 8:12, 5:19].mean((1, 2, 3)) > 150, Drowsiness("probabilities")
    )
    corruptions = [Builtin(name, [5]) for name in ("low_light", "defocus", "sunglasses")]
    data = Dataset(images, classes, subjects="distinct")
    report = by_brightness.run(data, **QUIET | {"corruptions": corruptions})
    assert report.metrics(metric="accuracy", condition="sunglasses")["value"].item() < 0.9
    assert find_remedies(report, first, {"data": data}).corruptions == {"low_light": (5,)}
    with pytest.raises(InputError, match="keypoints model"):
        find_remedies(report, models.load("landmarks5-cnn"), {})


def test_weak_regions_and_the_pool_images_like_them_get_the_weight(first):
    def mixed(prefix, seed):
        parts = (
            stripes(120, f"{prefix}day", seed=seed),
            stripes(40, f"{prefix}night", negative=True, seed=seed + 1),
        )
        fields = {
            key: np.concatenate([getattr(part, key) for part in parts])
            for key in ("targets", "subjects", "ids")
        }
        return Dataset([image for part in parts for image in part.read()], **fields)

    audited, pool = mixed("a", 3), mixed("p", 5)
    namesakes = audited.replace(subjects=pool.subjects)
    report = first.auditor().run(audited, pool=pool, **QUIET | {"analyses": ["weak_regions", "collection"]})
    weights = find_remedies(report, first, {"audited": audited, "pool": pool, "namesakes": namesakes}).weights
    assert set(weights) == {"audited", "pool"}
    for each in weights.values():
        assert each[:120].mean() < 1.2 < 1.5 < each[120:].mean() <= 3


def test_points_and_boxes_follow_a_corruption_that_moves_the_face():
    image = np.zeros((40, 40), np.uint8)
    image[10, 30] = 255
    box = pd.DataFrame([[26, 6, 34, 14]] * 4, columns=list(BOX))
    data = Dataset([image] * 4, [[[30.0, 10.0]]] * 4, points=["nose_tip"], attributes=box)
    datasets, weights = Remedies({"data": np.full(4, 3.0)}, {"turn_90": (5,)}).applied({"data": data}, 0)
    turned = datasets["data, corrupted"]
    y, x = np.unravel_index(turned.read([0])[0].argmax(), (40, 40))
    assert (x, y) != (30, 10)
    np.testing.assert_allclose(turned.targets[0, 0], [x, y], atol=0.01)
    np.testing.assert_allclose(turned.attributes.iloc[0], [x - 4, y - 4, x + 4, y + 4], atol=0.01)
    assert weights["data, corrupted"].tolist() == [1.5] * 4


def test_a_turned_faces_near_eye_and_mouth_corner_lie_where_their_pixels_went():
    points = np.array([[80.0, 90], [120, 90], [100, 114], [84, 134], [116, 134]])
    y, x = np.mgrid[:200, :200]
    for point in (0, 3):
        image = 255 * np.exp(-((x - points[point, 0]) ** 2 + (y - points[point, 1]) ** 2) / 12)
        plain, marked = (
            turned_faces(Dataset([each.astype(np.uint8)], [points], points="celeba5"), 8)
            for each in (0 * image, image)
        )
        spots = (np.array(marked.read(), int) - plain.read()).reshape(8, -1).argmax(1)
        assert np.abs(np.column_stack([spots % 96, spots // 96]) - marked.targets[:, point]).max() < 2
        assert np.abs(marked.targets[:, 0, 0] - marked.targets[:, 1, 0]).min() < 3  # some are profiles


def test_swapped_eyes_carry_their_class_into_any_face():
    images = np.full((8, 100, 100, 3), 150, np.uint8)
    images[::2, 37:43, 30:36] = images[::2, 37:43, 67:73] = 0  # open eyes have pupils
    eyes = pd.DataFrame([[33, 40, 70, 40]] * 8, columns=EYE_COLUMNS)
    donors = Dataset(images, np.arange(8) % 2, subjects="distinct", attributes=eyes)
    made = swapped_eyes(donors, [donors], 5)
    dark = np.array(made.read())[:, 39:41, 32:34].mean((1, 2, 3)) < 110
    assert (dark == (made.targets == 0)).mean() > 0.9
