from dataclasses import replace

import numpy as np
import pytest
import torch

from auditkit.attacks import PGD
from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.models import Preprocessing
from auditkit.synthetic import draw_faces
from auditkit_models import RECIPES, Augmentation, split, train
from auditkit_models.training import describe_split
from auditkit_models.training.examples import gather
from auditkit_models.training.goals import find_goal

QUIET = {"attacks": [], "corruptions": [], "faces": "none"}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def same_weights(first, second):
    return all(map(torch.equal, first.network.state_dict().values(), second.network.state_dict().values()))


def test_each_person_is_held_out_once_and_never_on_both_sides_of_any_dataset(faces):
    whole = faces.dataset("drowsiness")
    datasets = {"early": whole.select(slice(80)), "late": whole.select(slice(36, None))}
    tested = []
    for fold in range(5):
        learnt, held = (
            {person for data in side.values() for person in data.subjects}
            for side in split(RECIPES["eyes-cnn"], datasets, fold)
        )
        assert not learnt & held
        tested += held
    assert sorted(tested) == sorted(set(whole.subjects))


def test_closed_set_recognition_splits_by_image_and_keeps_copies_together():
    images = np.random.default_rng(0).integers(256, size=(40, 16, 16), dtype=np.uint8)
    data = Dataset(np.concatenate([images, images]), np.arange(80) % 4)
    learnt, held = (side["data"] for side in split(RECIPES["recognition-capsnet"], {"data": data}))
    assert np.bincount(held.targets).tolist() == [4] * 4
    assert not set(learnt.ids.astype(int) % 40) & set(held.ids.astype(int) % 40)


def test_without_subjects_clips_stay_together_and_the_card_says_so(faces):
    datasets = {"cabin": Dataset(faces.images, faces.drowsy, clips=np.arange(120) // 12)}
    learnt, held = split(RECIPES["eyes-cnn"], datasets)
    assert not set(learnt["cabin"].clips) & set(held["cabin"].clips)
    assert "may be optimistic" in describe_split(RECIPES["eyes-cnn"], datasets)


def test_keypoints_follow_their_pixels_through_resizing_warps_and_flips():
    # Each point is a soft spot in its own colour channel, so the image itself says where it went.
    points = np.array([[52.0, 30.0], [27.0, 33.0]])
    y, x = np.mgrid[:60, :80]
    spots = [255 * np.exp(-((x - px) ** 2 + (y - py) ** 2) / 12) for px, py in points]
    image = np.stack([*spots, 0 * x], 2).astype(np.uint8)
    datasets = {"spots": Dataset([image] * 32, [points] * 32, points=["left_spot", "right_spot"])}
    moves = Augmentation(flip=True, rotation=30, quarter_turns=0.3, zoom=(0.8, 1.2), shear=0.1, shift=0.05)
    recipe = replace(RECIPES["keypoints-capsnet"], color="rgb", size=40, augmentation=moves)
    torch.manual_seed(0)
    examples = gather(recipe, find_goal(recipe, datasets), datasets, Preprocessing(), torch.device("cpu"))
    pixels, targets = next(examples.batches(recipe))
    mass, place = pixels[:, :2] / pixels[:, :2].sum((2, 3), keepdim=True), (torch.arange(40) + 0.5) / 40
    found = torch.stack([mass.sum(2) @ place, mass.sum(3) @ place], 2) - torch.tensor([0.5 / 80, 0.5 / 60])
    kept, swapped = ((targets - each).abs().amax((1, 2)) < 0.002 for each in (found, found.flip(1)))
    assert (kept | swapped).all()
    assert 8 < swapped.sum() < 24


@pytest.mark.parametrize("device", DEVICES)
def test_a_keypoint_capsnet_beats_the_mean_shape_on_new_people(tiny, device):
    recipe = tiny("keypoints-capsnet", epochs=16, learning_rate=0.01, augmentation=Augmentation(flip=True))
    whole = draw_faces(60).dataset("keypoints")
    gappy = whole.targets.copy()
    gappy[::3, 10] = np.nan
    learnt, held = split(recipe, {"synthetic": whole.replace(targets=gappy)})
    report = train(recipe, learnt, device=device).auditor(device=device).run(held, **QUIET)
    nme = report.metrics(metric="nme").iloc[0]
    assert nme["value"] < 0.8 * nme["baseline"]


def test_a_resumed_run_equals_an_unbroken_one_and_the_seed_decides_it(faces, tiny, tmp_path):
    recipe, data = tiny("recognition-cnn", epochs=3), {"synthetic": faces.dataset("recognition")}
    options = {"device": "cpu", "checkpoint": tmp_path / "model.resume"}

    def interrupt(epoch, loss):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(recipe, data, progress=interrupt, **options)
    with pytest.raises(InputError, match="another recipe, data or seed"):
        train(recipe, data, seed=1, **options)
    epochs, state = [], torch.get_rng_state()
    resumed = train(recipe, data, progress=lambda epoch, loss: epochs.append(epoch), **options)
    assert epochs == [2, 3]
    assert same_weights(resumed, train(recipe, data, progress=interrupt, **options))  # no epoch is left
    assert torch.equal(state, torch.get_rng_state())
    assert same_weights(resumed, train(recipe, data, device="cpu"))
    assert not same_weights(resumed, train(recipe, data, device="cpu", seed=1))


def test_training_under_attack_makes_a_model_harder_to_attack(faces, tiny):
    recipe = tiny("keypoints-wideresnet", epochs=20, learning_rate=0.01, augmentation=Augmentation())
    learnt, held = split(recipe, {"synthetic": faces.dataset("keypoints")})

    def added_error(**under):
        report = (
            train(replace(recipe, **under), learnt).auditor().run(held, **QUIET | {"attacks": [PGD(0.05)]})
        )
        return report.degradation(condition="PGD", metric="nme")["absolute"].item()

    assert added_error(attack="ffgsm", budget=0.05) < 0.8 * added_error()


@pytest.mark.parametrize("attack", ["FGSM", "PGD", "PGDL2", "BIM", "TPGD", "GN", "APGD"])
def test_each_attack_changes_what_a_classifier_learns(faces, tiny, attack):
    data = {"synthetic": faces.dataset("drowsiness").select(slice(16))}
    attacked, clean = (train(tiny("eyes-cnn", attack=each), data, device="cpu") for each in (attack, None))
    assert not same_weights(attacked, clean)


@pytest.mark.parametrize(
    ("name", "task", "changes", "message"),
    [
        ("keypoints-capsnet", "drowsiness", {}, "learns keypoints"),
        ("eyes-cnn", "keypoints", {}, "one class an image"),
        ("recognition-cnn", "keypoints", {}, "learns identities"),
        ("eyes-cnn", "drowsiness", {"attack": "PDG"}, "did you mean 'PGD'"),
        ("eyes-cnn", "drowsiness", {"attack": "PGD", "budget": 8}, "8 / 255"),
        ("eyes-cnn", "drowsiness", {"backbone_weights": "face.pth"}, "go together"),
        ("keypoints-simplecnn", "keypoints", {"size": 16}, "change the size"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused_in_a_sentence(faces, tiny, name, task, changes, message):
    with pytest.raises(InputError, match=message):
        train(tiny(name, **changes), {"synthetic": faces.dataset(task)})


def test_a_person_is_on_one_side_however_each_dataset_spells_the_id(faces):
    data = faces.dataset("drowsiness")
    person = np.unique(data.subjects, return_inverse=True)[1]
    both = {"a": data.replace(subjects=person), "b": data.replace(subjects=[f"{n:03d}" for n in person])}
    held = split(RECIPES["eyes-cnn"], both)[1]
    assert held["a"].ids.tolist() == held["b"].ids.tolist()
