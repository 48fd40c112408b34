import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import auditkit as ak
from auditkit.evaluation import clean
from auditkit.synthetic import draw_faces
from tests.planted import audit, crowd, drivers, drowsy_probability, one, said

SIDE = 16
PERTURBED = {
    "attacks": [ak.attacks.PGD(eps=[0, 0.002, 0.01], steps=3), ak.attacks.GN(std=0.2)],
    "corruptions": ["low_light"],
}


@pytest.fixture(scope="module")
def faces():
    return draw_faces(20, 6, size=32).dataset("drowsiness")


@pytest.fixture
def net():
    torch.manual_seed(0)
    layers = [
        torch.nn.Conv2d(3, 4, 3),
        torch.nn.BatchNorm2d(4),
        torch.nn.Tanh(),
        torch.nn.Dropout(),
        torch.nn.Flatten(),
    ]
    return torch.nn.Sequential(*layers, torch.nn.Linear(4 * (SIDE - 2) ** 2, 2))


def run(net, data, device="cpu", **settings):
    auditor = ak.Auditor(net, ak.Drowsiness(), size=(SIDE, SIDE), mean=0.5, std=0.25, device=device)
    return auditor.run(data, **{"faces": "none"} | PERTURBED | settings)


def errors(report):
    scores = report.tables["scores"].merge(report.samples[["row", "id"]], on="row")
    return scores.set_index(["condition", "level", "id"])["error"].sort_index()


def test_a_model_in_training_mode_is_audited_in_eval_mode_and_handed_back(net, faces):
    before = {name: value.clone() for name, value in net.state_dict().items()}
    report = run(net, faces)
    assert net.training
    assert all(torch.equal(before[name], value) for name, value in net.state_dict().items())
    assert all(weight.requires_grad and weight.grad is None for weight in net.parameters())
    pd.testing.assert_series_equal(errors(report), errors(run(net.eval(), faces)))


def test_order_batches_and_shards_do_not_change_results(net, faces, monkeypatch):
    whole = errors(run(net, faces, max_perturbed=50))
    monkeypatch.setattr(clean, "SHARD_IMAGES", 17)
    monkeypatch.setattr("auditkit.evaluation.shards.ATTACKED_PIXELS", 7 * SIDE**2)
    shuffled = faces.select(np.random.default_rng(0).permutation(len(faces)))
    pd.testing.assert_series_equal(errors(run(net, shuffled, max_perturbed=50, batch_size=3)), whole)


@pytest.mark.cuda
def test_a_gpu_gives_the_cpus_results_and_hands_the_model_back(net, faces):
    assert (errors(run(net, faces, "cuda")) != errors(run(net, faces))).mean() < 0.01
    assert next(net.parameters()).device.type == "cpu"


def test_a_budget_of_zero_is_the_clean_result_and_wrong_stays_wrong(net, faces):
    report = run(net, faces)
    wrong = errors(report)
    pd.testing.assert_series_equal(wrong["PGD", 0], wrong["clean", 0])
    assert (wrong["PGD", 0.01] >= wrong["clean", 0]).all()
    success = one(report.metrics(), condition="PGD", level=0.01, metric="success_rate")
    assert 0 < success["value"] == pytest.approx(wrong["PGD", 0.01][~wrong["clean", 0]].mean())
    budgets = report.breaking_budgets(condition="PGD")["budget"]
    assert (budgets <= 0.002).sum() == wrong["PGD", 0.002].sum()


def test_a_search_yields_only_its_events_rates(net, faces):
    table = run(net, faces).metrics()
    assert "auc" not in set(table.query("condition == 'PGD'")["metric"])
    assert "auc" in set(table.query("condition == 'GN'")["metric"])


def test_the_perturbed_sample_keeps_shares_and_degradation_is_on_the_same_samples():
    wrong, targets, who = crowd(np.random.default_rng(0), 30)
    report = audit(drivers(wrong, targets, who), corruptions=[lambda image: image], max_perturbed=200)
    rows = report.tables["scores"].query("condition != 'clean'")["row"]
    assert len(rows) == 200
    assert abs(targets[rows].sum() - 200 * targets.mean()) <= 1
    assert np.abs(np.bincount(who[rows], minlength=30) - np.bincount(who) * 200 / len(who)).max() <= 2
    change = one(report.degradation(), metric="accuracy")
    assert (change["clean"], change["absolute"]) == pytest.approx((1 - wrong[rows].mean(), 0))


def test_a_gap_that_only_a_condition_opens_is_found():
    def murk(image):
        image = image.copy()
        image[0, 0] = 255 - image[0, 0] if image[0, 1] > 127 else image[0, 0]
        return image

    who = np.repeat(np.arange(40), 10)
    data = drivers(np.random.default_rng(0).random(400) < 0.05, np.arange(400) % 2, who, marked=who < 15)
    images = np.stack(data.read())
    images[:, 0, 1, 0] = 255 * (who < 15)
    report = audit(
        ak.Dataset(images, data.targets, subjects=who, attributes=data.attributes), corruptions=[murk]
    )
    assert not said(report, "group gap")
    assert said(report, "widened gap")[0].keys["group"] is True
    assert "murk" in said(report, "corruption")[0]


def test_keypoints_follow_a_turned_image():
    corners = np.random.default_rng(0).integers(2, 14, (10, 2, 2)) + np.array([[20, 0], [0, 0]])
    images = np.zeros((10, 24, 40, 3), np.uint8)
    for channel in range(2):
        images[np.arange(10), corners[:, channel, 1], corners[:, channel, 0], channel] = 255

    def dots(batch):
        spots = batch[..., :2].reshape(len(batch), -1, 2).argmax(axis=1)
        return np.stack([spots % batch.shape[2], spots // batch.shape[2]], axis=2)

    task = ak.Keypoints(points=["left_eye_center", "right_eye_center"])
    data = ak.Dataset(images, corners, subjects="distinct")
    table = (
        ak.Auditor(dots, task)
        .run(data, attacks=[], corruptions=["turn_90", "turn_180"])
        .metrics(metric="nme")
    )
    assert table["value"].tolist() == pytest.approx([0, 0, 0], abs=1e-6)


def test_sunglasses_stay_out_of_the_drowsiness_headline(net, faces):
    report = run(net, faces, attacks=[], corruptions=["sunglasses", "jpeg"])
    assert not one(report.conditions, condition="sunglasses", level=5)["headline"]
    assert report.conditions.query("condition == 'jpeg'")["headline"].all()
    assert "sunglasses" in said(report, "hidden evidence")[0]


def test_a_truncated_image_is_named_and_counted(net, faces, tmp_path):
    paths = [tmp_path / f"{row}.png" for row in range(30)]
    for path, image in zip(paths, faces.read(np.arange(30)), strict=True):
        Image.fromarray(image).save(path)
    paths[4].write_bytes(paths[4].read_bytes()[:200])
    report = run(net, ak.Dataset(paths, faces.targets[:30], subjects=faces.subjects[:30]))
    (finding,) = said(report, "damaged")
    assert "4.png" in finding
    assert "4.png" not in finding.anonymous
    assert set(report.metrics(metric="accuracy")["n"]) == {29}
    assert set(report.metrics(condition="clean", metric="accuracy")["reason"]) == {
        "3% of the data could not be scored"
    }


def test_training_images_and_people_in_the_test_data_are_leakage(net, faces):
    quick = {"attacks": [], "corruptions": []}
    rest, held = faces.split(0.5)
    assert not said(run(net, held, train=rest, **quick), "leakage")
    copies = run(net, held, train=held.replace(subjects=None), **quick)
    assert "60 are near duplicates" in said(copies, "leakage")[0]
    assert not copies.metrics()["reliable"].any()
    even = np.arange(len(faces)) % 6 < 3
    assert (
        "subjects who are in the training data"
        in said(run(net, faces.select(even), train=faces.select(~even), **quick), "leakage")[0]
    )
    assert any("not checked" in finding for finding in run(net, held, **quick).findings)


def test_without_subjects_copies_count_once_and_figures_are_provisional(net, faces):
    images, targets = np.stack(faces.read()[::6] * 5), np.tile(faces.targets[::6], 5)
    accuracy = one(run(net, ak.Dataset(images, targets)).metrics(), condition="clean", metric="accuracy")
    assert (accuracy["n"], accuracy["subjects"], accuracy["reliable"]) == (20, 20, False)


def test_a_wide_frame_stretched_to_a_square_is_noted(net):
    frames = np.random.default_rng(0).integers(0, 255, (5, 48, 64, 3), np.uint8)
    assert said(run(net, ak.Dataset(frames, [0, 1, 0, 1, 1], subjects="distinct")), "aspect ratio")


def test_a_model_that_carries_state_is_unreliable():
    seen = []

    def tracker(images):
        seen.append(drowsy_probability(images).mean())
        return (drowsy_probability(images) + np.mean(seen[-2:])) / 2

    report = audit(drivers(*crowd(np.random.default_rng(0), 10)), tracker)
    assert said(report, "unsteady model")
    assert not report.metrics()["reliable"].any()


@pytest.mark.parametrize("count", [1, 5])
def test_a_few_identical_images_give_a_small_grid(net, count):
    report = run(net, ak.Dataset(np.full((count, 24, 24), 90, np.uint8), np.arange(count) % 2), faces="blur")
    assert report.grid(metric="accuracy")["n"].sum() == count
    assert report.findings


def test_grid_cells_hold_equal_counts_and_every_sample(net):
    report = run(net, draw_faces(50, 8, size=32).dataset("drowsiness"), attacks=[], corruptions=[])
    cells = report.grid(metric="accuracy")
    assert len(cells) > 4
    assert np.ptp(cells["n"]) <= 1
    assert cells["n"] @ cells["value"] == pytest.approx((~report.samples["error"]).sum())


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"reference": "dta"}, "did you mean 'data'"),
        ({"faces": "blurred"}, "did you mean 'blur'"),
        ({"max_perturbed": 0}, "max_perturbed"),
        ({"train": "a/folder"}, "load_dataset"),
        ({"corruptions": ["glair"]}, "glare"),
    ],
)
def test_bad_settings_are_refused_before_the_model_runs(faces, settings, advice):
    with pytest.raises(ak.InputError, match=advice):
        audit(faces, lambda images: pytest.fail("the model ran"), **settings)


def test_small_logits_are_told_from_probabilities(faces):
    line = torch.nn.Sequential(
        torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 1, bias=False)
    )
    torch.nn.init.constant_(line[2].weight, 1 / 3)  # the mean brightness, from 0 to 1
    quick = {"attacks": [], "corruptions": [], "faces": "none"}
    assert (
        one(ak.Auditor(line, ak.Drowsiness()).run(faces, **quick).metrics(), metric="miss_rate")["value"] == 0
    )
    with pytest.raises(ak.InputError, match="probabilities"):
        ak.Auditor(line.append(torch.nn.Sigmoid()), ak.Drowsiness(), mean=0.5).run(faces, **quick)
