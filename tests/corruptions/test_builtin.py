"""What holds for every built-in corruption."""

import numpy as np
import pytest

from auditkit.core.errors import InputError
from auditkit.corruptions import NAMES, Builtin, Custom, resolve
from auditkit.synthetic import draw_faces

FACES = draw_faces(6, 1, size=144)
KEYS = np.array([3, -5, 2**62, 0, 11, 12])
MIXED = [
    FACES.images[0],
    FACES.images[1, ::6, ::6, :1],
    FACES.images[2, 20:111, :, :],
    FACES.images[3],
    FACES.images[4, ::6, ::6],
    FACES.images[5, ::2, 30:77, :1],
]
TURNS = [name for name in NAMES if name.startswith("turn")]
FIXED = {"low_resolution", "defocus", "overexposure", "jpeg", "sunglasses", "mask", *TURNS}


def change(before, after):
    return np.mean([np.abs(a.astype(int) - b).mean() for a, b in zip(before, after, strict=True)])


@pytest.mark.parametrize("name", NAMES)
def test_any_size_and_grey_are_changed_at_every_severity_and_left_intact(name):
    kept = [image.copy() for image in MIXED]
    for level in range(1, 6):
        corrupted, _ = Builtin(name).apply(MIXED, level, KEYS)
        for before, after in zip(kept, corrupted, strict=True):
            height, width, channels = before.shape
            sideways = name in ("turn_90", "turn_270")
            assert after.shape == ((width, height, channels) if sideways else before.shape)
            assert after.dtype == np.uint8
            assert not np.array_equal(before, after)
    assert change(kept, MIXED) == 0


@pytest.mark.parametrize("name", NAMES)
def test_an_image_gets_the_same_result_alone_as_in_any_batch(name):
    together, _ = Builtin(name).apply(MIXED[::-1], 3, KEYS[::-1])
    for row, expected in enumerate(together[::-1]):
        (alone,), _ = Builtin(name).apply([MIXED[row]], 3, KEYS[[row]])
        np.testing.assert_allclose(alone, expected, atol=1)


@pytest.mark.parametrize("name", sorted(set(NAMES) - FIXED))
def test_other_keys_give_other_draws(name):
    first, second = (Builtin(name).apply(MIXED, 3, KEYS + offset)[0] for offset in (0, 1))
    assert change(first, second) > 0.5


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(TURNS)))
def test_damage_grows_with_severity(name):
    damage = [
        change(FACES.images, Builtin(name).apply(FACES.images, level, KEYS)[0]) for level in range(1, 6)
    ]
    assert (np.diff(damage) > 0).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_marked_point_lands_where_the_map_says(name):
    y, x = np.indices((61, 90))
    spot = (255 * np.exp(-((x - 31) ** 2 + (y - 22) ** 2) / 8)).astype(np.uint8)[..., None]
    corrupted, maps = Builtin(name).apply([spot] * 6, 5, KEYS)
    assert (maps is not None) == (name in ("roll", "shift", *TURNS))
    if maps is not None or name in ("defocus", "motion_blur", "vibration", "low_resolution"):
        expected = np.tile([31, 22], (6, 1)) if maps is None else maps @ [31, 22, 1]
        for image, place in zip(corrupted, expected, strict=True):
            centre = [np.average(axis, weights=image[..., 0]) for axis in np.indices(image.shape[:2])]
            np.testing.assert_allclose(centre[::-1], place, atol=0.1)


@pytest.mark.parametrize("name", NAMES)
def test_no_images_and_tiny_images_do_not_crash(name):
    assert Builtin(name).apply([], 5, KEYS[:0]) == ([], None)
    (image,), _ = Builtin(name).apply([np.full((2, 1, 3), 99, np.uint8)], 5, KEYS[:1])
    assert image.size == 6


def test_the_standard_set_is_all_but_the_turns_at_three_severities():
    assert {each.name: each.levels for each in resolve(None)} == {
        name: (1, 3, 5) for name in NAMES if name not in TURNS
    }
    assert resolve([]) == []


def test_repeats_merge_and_users_names_never_pass_for_others():
    chosen = [
        "jpeg",
        Builtin("jpeg", 2),
        lambda image: image,
        lambda image: image,
        Custom(np.flipud, "clean"),
    ]
    found = resolve([*chosen, Custom(np.flipud, "glare")])
    assert [each.name for each in found] == ["jpeg", "custom", "custom_2", "clean_2", "glare_2"]
    assert found[0].levels == (1, 2, 3, 5)
    assert resolve("jpeg") == [Builtin("jpeg")]


def test_bad_choices_are_named():
    with pytest.raises(InputError, match="did you mean 'colour_cast'"):
        resolve(["color_cast"])
    with pytest.raises(InputError, match="not 3"):
        resolve([3])
    for levels in (0, [1, 6], 2.5, "3"):
        with pytest.raises(InputError, match="from 1 to 5"):
            Builtin("jpeg", levels)
