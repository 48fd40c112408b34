import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from auditkit.core.errors import InputError
from auditkit.evaluation.reading import small_faces
from auditkit.similarity import FACE, duplicate_groups, fingerprints, matches
from auditkit.synthetic import SKEWED, draw_faces


def as_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70)
    return Image.open(file)


CHANGES = {
    "resized": lambda image: image.resize((41, 57)),
    "jpeg": as_jpeg,
    "grey": lambda image: image.convert("L"),
    "mirrored": ImageOps.mirror,
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_matches_its_original(utkface, change):
    dataset, faces = utkface
    copies = [CHANGES[change](Image.fromarray(image)) for image in dataset.read(slice(0, 1000, 25))]
    hashes = fingerprints(small_faces([np.atleast_3d(copy) for copy in copies]))
    assert matches(hashes, fingerprints(faces[:1000])).all()


@pytest.mark.parametrize("name", ["cew", "mrl"])
def test_eye_patches_of_different_people_do_not_match(request, name):
    dataset, faces = request.getfixturevalue(name)
    first = np.unique(dataset.subjects, return_inverse=True)[1] % 2 == 0
    assert not matches(fingerprints(faces[first]), fingerprints(faces[~first])).any()


def test_different_people_drawn_in_one_style_do_not_match():
    first, second = (draw_faces(100, 4, size=FACE, population=SKEWED, seed=seed).images for seed in (0, 1))
    assert not matches(fingerprints(first), fingerprints(second)).any()
    assert matches(fingerprints(first[::9]), fingerprints(first)).all()


def test_a_slow_fade_is_one_group_and_other_pictures_are_their_own():
    start, end, *others = np.random.default_rng(0).uniform(0, 255, (5, FACE, FACE, 3))
    fade = [start + (end - start) * share for share in np.random.default_rng(1).permutation(30) / 29]
    groups = duplicate_groups(fingerprints(np.array([*fade, *others], np.uint8)))
    assert groups.tolist()[:30] == [groups[0]] * 30
    assert len(set(groups)) == 4


def test_copies_are_found_among_too_many_to_compare_in_pairs():
    random = np.random.default_rng(0)
    originals = random.normal(128, 10, (9000, 121))
    copies = originals[:500] + random.normal(0, 1, (500, 121))
    groups = duplicate_groups(np.vstack([originals, copies]).round().astype(np.uint8))
    assert (groups[:500] == groups[9000:]).all()
    assert len(set(groups)) == 9000


def test_the_format_that_the_first_model_files_hold_is_a_weighted_cosine_transform():
    from scipy.fft import dctn

    image = np.random.default_rng(0).integers(0, 256, (FACE, FACE), np.uint8)
    radius = np.hypot(*np.mgrid[:FACE, :FACE])
    spectrum = (dctn(image.astype(float)) * radius**1.5)[radius < 12]
    expected = 128 + 31 * spectrum / np.abs(spectrum).max()
    assert fingerprints(np.dstack([image] * 3)[None])[0] == pytest.approx(expected, abs=0.51)


def test_hashes_of_another_kind_are_refused():
    with pytest.raises(InputError, match="fingerprints"):
        duplicate_groups(np.zeros((3, 8), np.uint8))
