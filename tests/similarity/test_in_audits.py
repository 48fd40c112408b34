import csv
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit.core.errors import InputError
from auditkit.synthetic import draw_faces

QUIET = {"attacks": [], "corruptions": [], "faces": "none"}


@pytest.fixture(scope="module")
def world():
    """Synthetic faces, and a mask of the quarter of the people who were photographed in the dark."""
    faces = draw_faces(120, 5, size=48)
    dark = pd.factorize(faces.subjects)[0] % 4 == 0
    faces.images[dark] //= 4
    return faces, dark


@pytest.fixture(scope="module")
def pool():
    images = draw_faces(150, 1, size=48, seed=1).images
    images[:15] //= 4
    return ak.Dataset(images, ids=[f"=SUM({row})" for row in range(150)])


def stored(dataset, outputs, task, /, **columns):
    table = pd.DataFrame({"id": dataset.ids, "output": list(outputs), **columns})
    return ak.Auditor(ak.Predictions(table), task)


def erring(dataset, chance, /, **columns):
    wrong = np.random.default_rng(0).random(len(dataset)) < chance
    return stored(dataset, 2.0 * (dataset.targets.astype(bool) ^ wrong) - 1, ak.Drowsiness(), **columns)


@pytest.fixture(scope="module")
def report(world, pool):
    faces, dark = world
    dataset = faces.dataset("drowsiness")
    dataset = dataset.replace(attributes={"shift": np.where(dark, "night", "day"), "driver": faces.subjects})
    training = draw_faces(300, 4, size=48, seed=2).dataset("drowsiness")
    return erring(dataset, np.where(dark, 0.6, 0.03)).run(
        {"fleet": dataset}, train=training, pool=pool, **QUIET
    )


def test_a_region_is_measured_and_described(world, report):
    region, errors = report.weak_regions()[0], report.samples["error"].to_numpy()
    assert region.dataset == "fleet"
    assert world[1][region.rows].mean() > 0.9
    assert region.low < region.value == pytest.approx(errors[region.rows].mean())
    assert region.other == pytest.approx(np.delete(errors, region.rows).mean(), abs=0.02)
    assert 0 < region.difference_low < region.difference < region.difference_high
    assert region.subjects == len(set(world[0].subjects[region.rows]))
    assert {"exposure", "shift"} <= set(region.traits["trait"])
    assert "driver" not in set(region.traits["trait"])
    [finding, *_] = [each for each in report.findings if each.kind == "weak region"]
    assert "darker" in finding
    assert "at the same mix of classes" in finding
    assert "training data has few" in finding


def test_an_interval_that_reaches_zero_is_explained(report):
    region = report.weak_regions()[0]
    assert "reaches zero" not in region.summary
    assert "reaches zero" in replace(region, difference_low=-0.01).summary


def test_a_region_of_grey_images_is_not_described_by_skin(world):
    dataset = world[0].dataset("drowsiness")
    grey = ak.Dataset(world[0].images[..., 1], dataset.targets, subjects=dataset.subjects)
    traits = set(
        erring(grey, np.where(world[1], 0.6, 0.03)).run(grey, **QUIET).weak_regions()[0].traits["trait"]
    )
    assert "exposure" in traits
    assert "skin_lightness" not in traits


def test_regions_and_traits_serve_as_groups(report):
    by_region = report.metrics(by="weak_region", metric="accuracy").set_index("weak_region")["value"]
    assert by_region[1] == pytest.approx(1 - report.weak_regions()[0].value)
    by_exposure = report.metrics(by="exposure", metric="accuracy")["value"].tolist()
    assert by_exposure[0] < 0.6 < 0.9 < by_exposure[-1]


def test_the_weak_grid_puts_the_errors_on_the_right(report):
    columns = report.grid("weak", metric="accuracy").groupby("cell_x")["value"].mean()
    assert columns.iloc[-1] < 0.6 < 0.9 < columns.iloc[0]


def test_coverage_shows_the_hole_in_the_training_data(world, report):
    coverage = report.samples["coverage"]
    assert coverage[world[1]].mean() < 0.2 < 0.4 < coverage[~world[1]].mean()


def test_the_pool_images_that_look_like_the_region_come_first(report):
    picks = report.to_collect(10)
    assert picks["rank"].tolist() == list(range(1, 11))
    assert (picks["row"] < 15).all()
    assert picks["confirmed"].all()


def test_the_exported_list_keeps_names_as_text(report, tmp_path):
    report.save_collection(tmp_path / "list.csv", 3)
    with open(tmp_path / "list.csv") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [
            f"'{name}" for name in report.to_collect(3)["id"]
        ]


def test_regions_and_the_pool_survive_saving_and_comparing(report, tmp_path):
    report.save(tmp_path / "a.audit")
    loaded = ak.load_report(tmp_path / "a.audit")
    assert [r.summary for r in loaded.weak_regions()] == [r.summary for r in report.weak_regions()]
    both = ak.compare(report, loaded)
    assert len(both.weak_regions()) == 2 * len(report.weak_regions())
    assert both.to_collect(5, model=both.models[1])["row"].tolist() == report.to_collect(5)["row"].tolist()


def test_without_a_region_the_ranking_says_so_and_audited_images_are_never_picked(world, pool):
    dataset = world[0].dataset("drowsiness")
    report = erring(dataset, 0.1).run(
        dataset, pool=ak.Dataset([*dataset.read(slice(5)), *pool.read()]), **QUIET
    )
    assert report.weak_regions() == []
    assert not report.to_collect()["confirmed"].any()
    assert sorted(report.to_collect()["row"]) == list(range(5, 155))
    assert any("may be chance" in finding for finding in report.findings)


@pytest.mark.parametrize("reference", ["day", "night"])
def test_a_dataset_that_is_weak_throughout_guides_the_ranking(world, pool, reference):
    dataset, dark = world[0].dataset("drowsiness"), world[1]
    parts = {"day": dataset.select(~dark), "night": dataset.select(dark)}
    auditor = erring(dataset, np.where(dark, 0.5, 0.03), dataset=np.where(dark, "night", "day"))
    report = auditor.run(parts, reference=reference, pool=pool, **QUIET)
    picks = report.to_collect(10)
    assert (picks["row"] < 15).all()
    assert set(picks["dataset"]) == {"night"}


def test_a_region_within_one_class_says_so(world):
    dataset = world[0].dataset("drowsiness")
    regions = (
        erring(dataset, np.where(world[1] == dataset.targets, 0.6, 0.03)).run(dataset, **QUIET).weak_regions()
    )
    assert regions[0].true_class == "drowsy"
    assert all(f"for the other {region.true_class} images" in region.summary for region in regions)


def test_keypoint_regions_are_found_by_the_size_of_the_error(world):
    dataset, dark = world[0].dataset("keypoints"), world[1]
    noise = (
        np.random.default_rng(0).normal(size=dataset.targets.shape) * np.where(dark, 0.4, 0.2)[:, None, None]
    )
    report = stored(dataset, (dataset.targets + noise).reshape(600, -1), ak.Keypoints()).run(dataset, **QUIET)
    region = report.weak_regions()[0]
    assert not report.samples["error"].any()
    assert dark[region.rows].mean() > 0.9
    assert region.value == pytest.approx(report.samples["nme"][region.rows].mean())
    assert {"yaw", "roll"} <= set(report.traits)


def test_recognition_regions_hold_only_probes(world):
    dataset, dark = world[0].dataset("recognition"), world[1]
    random = np.random.default_rng(0)
    embeddings = random.normal(size=(120, 32))[pd.factorize(dataset.subjects)[0]]
    embeddings += random.normal(size=(600, 32)) * np.where(dark, 1.5, 0.3)[:, None]
    report = stored(dataset, embeddings, ak.Recognition()).run(dataset, **QUIET)
    rows = report.weak_regions()[0].rows
    assert dark[rows].mean() > 0.9
    assert report.samples["scored"][rows].all()


def marked(faces):
    """The faces with their class written in a corner, and a model that reads it."""
    images = faces.images.copy()
    images[:, :2, :2] = 255 * faces.drowsy[:, None, None, None]
    return ak.Dataset(images, faces.drowsy, subjects=faces.subjects), lambda batch: batch[:, 0, 0, 0] - 127.0


def test_a_perturbation_that_breaks_one_kind_of_face_has_its_own_region(world):
    def spoil(image):
        return 255 - image if image.mean() < 45 else image

    dataset, model = marked(world[0])
    report = ak.Auditor(model, ak.Drowsiness()).run(
        dataset, **QUIET | {"corruptions": [spoil]}, max_perturbed=400
    )
    assert report.weak_regions() == []
    region = report.weak_regions("spoil")[0]
    assert world[1][region.rows].mean() > 0.9
    assert region.value > 0.9
    assert sum("under spoil" in finding for finding in report.findings if finding.kind == "weak region") == 1


def test_faces_that_the_crop_misses_at_random_are_no_region(world):
    def crop(images):
        return np.where(images.sum(axis=(1, 2, 3))[:, None] % 5 == 0, np.nan, [0, 0, 30, 30])

    dataset, model = marked(world[0])
    report = ak.Auditor(model, ak.Drowsiness(), size=(30, 30), crop=crop).run(dataset, **QUIET)
    assert report.samples["no_face"].mean() > 0.1
    assert report.weak_regions() == []
    assert any("no face to compare" in finding for finding in report.findings)


def test_an_encoder_decides_which_faces_are_alike(world):
    dataset = world[0].dataset("drowsiness")
    auditor = erring(dataset, np.where(world[1], 0.6, 0.03))
    net = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten())
    for sees in (
        lambda images: images.mean(axis=(1, 2)),
        net,
        ak.Auditor(net, ak.Recognition(), size=(8, 8)),
    ):
        assert world[1][auditor.run(dataset, features=sees, **QUIET).weak_regions()[0].rows].mean() > 0.9
    blind = auditor.run(dataset, features=lambda images: images.sum(axis=(1, 2)) % 7, **QUIET)
    assert blind.weak_regions() == []


def test_a_region_in_the_models_own_layer_is_provisional(world):
    net = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 1))
    with torch.no_grad():
        net[2].weight.fill_(-1), net[2].bias.fill_(2)  # It takes darkness for drowsiness.
    auditor, dataset = ak.Auditor(net, ak.Drowsiness()), world[0].dataset("drowsiness")
    by_name, by_module = (
        auditor.run(dataset, features=layer, **QUIET).weak_regions() for layer in ("0", net[0])
    )
    assert by_name[0].rows.tolist() == by_module[0].rows.tolist()
    assert "own features" in by_name[0].reason
    assert not net[0]._forward_hooks


def test_with_few_people_the_report_says_that_it_did_not_search(world):
    dataset = world[0].dataset("drowsiness").select(slice(25))
    report = erring(dataset, 0.3).run(dataset, **QUIET)
    assert any("needs 10 people, and there are 5" in finding for finding in report.findings)
    assert set(report.tables["layouts"]["layout"]) == {"pca", "weak", "greedy", "assigned"}
    with pytest.raises(InputError, match="pool="):
        report.to_collect()


@pytest.mark.parametrize(
    ("option", "advice"),
    [
        ({"features": "pixel"}, "'pixels'"),
        ({"features": 3}, "encoder"),
        ({"layouts": ["umpa"]}, "'umap'"),
        ({"pool": "new/"}, "load_dataset"),
    ],
)
def test_a_wrong_option_is_named(world, option, advice):
    dataset = world[0].dataset("drowsiness")
    with pytest.raises(InputError, match=advice):
        erring(dataset, 0.1).run(dataset, **option, **QUIET)
