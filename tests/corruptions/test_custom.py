import functools
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from auditkit.core.errors import InputError
from auditkit.corruptions import Custom, resolve

Y, X = np.indices((60, 80))
SPOT = (255 * np.exp(-((X - 33) ** 2 + (Y - 24) ** 2) / 12)).astype(np.uint8)[..., None]
IMAGES = [SPOT, SPOT.repeat(3, axis=2)] * 4
KEYS = np.arange(8)


@pytest.fixture
def A(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    return pytest.importorskip("albumentations")


def run(transform, level=1, **options):
    return resolve([transform])[0].apply(IMAGES, level, KEYS, **options)


def test_a_function_gets_the_severity_and_a_copy_of_the_image():
    def lighter(image, severity, step):
        image[0] += severity * step
        return image

    (corruption,) = resolve([functools.partial(lighter, step=10)])
    corrupted, maps = corruption.apply(IMAGES, 3, KEYS)
    assert (corruption.name, corruption.levels, maps) == ("lighter", (1, 3, 5), None)
    assert corrupted[0][0, 0, 0] == 30
    assert SPOT[0, 0, 0] == 0


def test_every_generator_is_seeded_by_the_sample_and_handed_back():
    def draws():
        return [random.randrange(256), np.random.randint(256), torch.randint(256, ()).item()]

    def reseed():
        random.seed(1), np.random.seed(1), torch.manual_seed(1)

    noisy = Custom(lambda image, rng: np.resize(np.uint8([*draws(), rng.integers(256)]), image.shape))
    reseed()
    expected = draws()
    reseed()
    together, _ = noisy.apply(IMAGES, 1, KEYS)
    assert draws() == expected
    assert np.array_equal(noisy.apply(IMAGES[2:3], 1, KEYS[2:3])[0][0], together[2])
    assert (together[0] != together[2]).all()


def test_a_function_may_return_a_pil_image_or_a_map():
    assert run(lambda image: Image.fromarray(image[..., 0]))[0][1].shape == (60, 80, 1)
    _, maps = run(lambda image: (image[:, ::-1], [[-1, 0, 79], [0, 1, 0]]))
    assert (maps @ [33, 24, 1] == [46, 24]).all()


def test_a_crop_without_a_map_is_refused_only_where_points_must_follow():
    with pytest.raises(InputError, match="cannot follow"):
        run(lambda image: image[5:])
    assert run(lambda image: image[5:], follow=False)[0][0].shape == (55, 80, 1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: image / 255, "returned float64"),
        (lambda image: None, "returned None"),
        (lambda image: image.transpose(2, 0, 1), r"shape \(1, 60, 80\)"),
        (lambda image: 1 / 0, "ZeroDivisionError"),
        (lambda image, amount: image, "may take severity and rng"),
        (v2.GaussianBlur(3), "would ignore a NumPy image"),
    ],
)
def test_a_faulty_function_is_named(function, message):
    with pytest.raises(InputError, match=message):
        run(function)


def test_options_are_checked():
    assert Custom(np.flipud, covers="eyes").hides(1) == {"eyes"}
    with pytest.raises(InputError, match="did you mean 'eyes'"):
        Custom(np.flipud, covers=["eye"])
    with pytest.raises(InputError, match="only one level"):
        Custom(np.flipud, levels=[1, 2])


def test_albumentations_changes_every_image_even_grey_and_repeats(A):
    rain = A.RandomRain(drop_length=5)
    corrupted, maps = run(rain)
    assert (maps, rain.p) == (None, 0.5)
    for before, after, again in zip(IMAGES, corrupted, run(rain)[0], strict=True):
        assert after.shape == before.shape
        assert not np.array_equal(before, after)
        assert np.array_equal(after, again)
    assert not np.array_equal(corrupted[1], corrupted[3])


def test_points_follow_albumentations_geometry(A):
    moves = [
        A.HorizontalFlip(),
        A.Affine(rotate=(-30, 30), scale=(0.8, 1.2), translate_px=(-6, 6)),
        A.Compose([A.RandomCrop(50, 60), A.Resize(100, 90), A.Rotate(20, p=1)]),
    ]
    for move in moves:
        for image, affine in zip(*run(move), strict=True):
            centre = [np.average(axis, weights=image[..., 0]) for axis in np.indices(image.shape[:2])]
            np.testing.assert_allclose(centre[::-1], affine @ [33, 24, 1], atol=0.15)


def test_a_warp_that_no_map_describes_is_refused_where_points_must_follow(A):
    warp = A.ElasticTransform(alpha=200, sigma=5)
    with pytest.raises(InputError, match="cannot follow"):
        run(warp)
    assert run(warp, follow=False)[1] is None
