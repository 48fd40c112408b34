import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import cdist

import auditkit as ak
from auditkit.corruptions import Builtin
from auditkit.synthetic import draw_faces
from tests.planted import one, said

FGSM = ak.attacks.FGSM(eps=8 / 255)


class Mirror(torch.nn.Module):
    """Its gradient is the image itself, and it calls light images drowsy."""

    def forward(self, images):
        return images.square().mean(dim=(1, 2, 3)) - 0.3


class Corner(torch.nn.Module):
    """Looks only at the top left quarter, or at the bottom right one if the first pixel is white."""

    def __init__(self, outputs=1):
        super().__init__()
        self.weights = torch.arange(1.0, outputs + 1)

    def forward(self, images):
        first, last = images[..., :16, :16].mean(dim=(1, 2, 3)), images[..., 16:, 16:].mean(dim=(1, 2, 3))
        return torch.where(images[:, 0, 0, 0] == 1, last, first)[:, None] * self.weights + self.weights.flip(
            0
        )


def audit(dataset, faces, model=None, task=None, crop=None, **settings):
    auditor = ak.Auditor(model or Mirror(), task or ak.Drowsiness(), size=(32, 32), crop=crop)
    return auditor.run(dataset, faces=faces, **{"attacks": [], "corruptions": [], **settings})


def pictures(report, kind, condition=None):
    table = report.tables["pictures"]
    table = table[(table["kind"] == kind) & (condition is None or table["condition"] == condition)]
    return {
        each.key or each.row: np.array(Image.open(io.BytesIO(each.image)), float)
        for each in table.itertuples()
    }


def static(people, frames=1, **more):
    """Each person is one pattern of noise, which any trace of them would give away."""
    patterns = np.random.default_rng(0).integers(0, 255, (people, 8, 8, 3), np.uint8)
    images = patterns.repeat(4, axis=1).repeat(4, axis=2).repeat(frames, axis=0)
    settings = {"subjects": np.arange(people).repeat(frames)} | more
    return ak.Dataset(images, settings.pop("targets", np.arange(len(images)) % 2), **settings), images


def likeness(picture, images):
    """The size of a picture's correlation with each image, both as 8×8 grey."""
    probe, *known = (
        np.ravel(Image.fromarray(each.astype(np.uint8)).convert("L").resize((8, 8), Image.Resampling.BOX))
        for each in (picture, *images)
    )
    return np.abs(np.nan_to_num(1 - cdist([probe], known, "correlation")[0]))


@pytest.fixture(scope="module")
def drawn():
    faces = draw_faces(60, 8, size=32)
    return faces, faces.dataset("drowsiness").replace(targets=np.zeros(480, int))


@pytest.mark.parametrize("faces", ["blur", "original"])
def test_every_cell_region_and_error_has_a_picture(drawn, faces):
    report = audit(drawn[1], faces)
    shown, layouts = pictures(report, "face"), report.tables["layouts"].query("cell_x >= 0")
    assert {*layouts["row"], *report.samples.query("error")["row"]} <= {*shown}
    equal = layouts[layouts["layout"].isin(["pca", "weak"])]
    assert {*pictures(report, "cell")} == {f"{e.layout}:{e.cell_x}:{e.cell_y}" for e in equal.itertuples()}
    regions = report.weak_regions()
    assert {*pictures(report, "region")} == {str(region.region) for region in regions} != set()
    assert pictures(report, "region")["1"].mean() > drawn[0].images.mean() + 10
    assert {"all", "region=1", "glasses=no"} <= {*pictures(report, "saliency")}


def test_a_large_audit_keeps_a_bounded_number_that_covers_the_grids():
    images = np.random.default_rng(0).integers(0, 255, (3000, 8, 8), np.uint8)
    report = audit(ak.Dataset(images, np.arange(3000) % 2, subjects="distinct"), "blur")
    layouts = report.tables["layouts"].query("cell_x >= 0")
    shown = layouts["row"].isin(pictures(report, "face"))
    assert len(pictures(report, "face")) == 1500
    assert shown.groupby([layouts["layout"], layouts["cell_x"], layouts["cell_y"]]).any().all()
    assert 150 <= len(report.tables["saliency"].query("row >= 0")) <= 200


def test_an_original_thumbnail_is_the_whole_image_whatever_the_crop():
    images = np.zeros((12, 40, 120, 3), np.uint8)
    images[:, :10, 90:] = 255
    boxes = pd.DataFrame({"box_left": [0] * 12, "box_top": 0, "box_right": 39, "box_bottom": 39})
    report = audit(ak.Dataset(images, np.arange(12) % 2, attributes=boxes), "original", crop="box")
    expected = np.zeros((96, 96))
    expected[:24, 72:] = 1
    assert ((pictures(report, "face")[0].mean(axis=2) > 127) == expected).all()


def test_original_exhibits_are_what_the_model_saw():
    dataset, images = static(12)
    report = audit(dataset, "original", attacks=[FGSM])
    shown = pictures(report, "perturbed", "FGSM")
    assert shown
    for row, perturbed in shown.items():
        assert (pictures(report, "input")[row] == images[row]).all()
        assert np.abs(perturbed - images[row]).max() == 8
        assert (
            np.sign(pictures(report, "difference", "FGSM")[row] - 128) == np.sign(perturbed - images[row])
        ).all()


@pytest.mark.parametrize(("faces", "shows"), [("original", True), ("blur", False)])
def test_no_kind_of_blurred_picture_is_a_copy_of_anyone(faces, shows):
    dataset, images = static(60, frames=4)
    # One person has most of the frames, and would be the mean face if frames counted.
    dataset = dataset.select(np.r_[np.arange(240), np.zeros(300, int)])
    frames = np.stack(dataset.read())
    frames[240:, 0, :2, 0] = np.column_stack(np.divmod(np.arange(300), 20))  # Exact copies would count once.
    dataset = ak.Dataset(frames, dataset.targets, subjects=dataset.subjects)
    corruptions = [Builtin("low_light", [1]), lambda image, severity: 255 - image]
    report = audit(dataset, faces, attacks=[FGSM], corruptions=corruptions, max_perturbed=8)
    closest = {}
    for kind, image in {*report.tables["pictures"][["kind", "image"]].itertuples(index=False)}:
        closest[kind] = max(
            closest.get(kind, 0), likeness(np.array(Image.open(io.BytesIO(image))), images[::4]).max()
        )
    assert {"face", "cell", "input", "perturbed", "difference", "saliency"} <= {*closest}
    assert all((value > 0.8) == shows for value in closest.values()), closest


def test_people_share_their_blurred_pictures():
    shown = pictures(audit(static(40, frames=3)[0], "blur"), "face")
    assert 1 < len({picture.tobytes() for picture in shown.values()}) <= 10


def test_the_blur_keeps_lightness_even_for_a_rare_look(drawn):
    faces, dataset = drawn
    images = np.concatenate([faces.images[:8] // 10, faces.images[8:]])
    shown = pictures(audit(ak.Dataset(images, dataset.targets, subjects=faces.subjects), "blur"), "face")
    lightness = np.array([shown[row].mean() for row in range(480)])
    assert np.corrcoef(lightness, images.mean(axis=(1, 2, 3)))[0, 1] > 0.9
    assert lightness[:8].max() < 40


def test_too_few_people_to_hide_among_leave_only_shades():
    report = audit(static(9, frames=6)[0], "blur")
    assert {picture.shape for kind in ("face", "cell") for picture in pictures(report, kind).values()} == {
        (2, 2)
    }
    assert not pictures(report, "saliency")


def test_without_subject_ids_every_picture_is_a_shade_as_all_may_show_one_person(drawn):
    report = audit(ak.Dataset(drawn[0].images, drawn[1].targets), "blur")
    assert {Image.open(io.BytesIO(image)).size for image in report.tables["pictures"]["image"]} == {(2, 2)}


def test_none_stores_no_picture_but_keeps_the_shares(drawn):
    report = audit(drawn[1], "none", attacks=[FGSM], max_perturbed=8)
    assert report.tables["pictures"].empty
    assert 0 < one(report.tables["saliency"], key="all")["eyes"] < 0.2


def test_each_group_has_its_own_saliency_and_names_make_no_group():
    _, images = static(240)
    marked = np.arange(240) % 2 == 0
    images[marked, 0, 0] = 255
    attributes = pd.DataFrame({"marked": marked, "driver": np.where(marked, "Ann", "Bo")})
    attributes = attributes.assign(box_left=0, box_top=0, box_right=16, box_bottom=16)
    report = audit(
        ak.Dataset(images, marked, subjects="distinct", attributes=attributes), "original", Corner()
    )
    table, maps = report.tables["saliency"], pictures(report, "saliency")
    assert {key for key in table["key"] if "region" not in key} == {"", "all", "marked=True", "marked=False"}
    assert [one(table, key=f"marked={mark}")["face"] for mark in (True, False)] == pytest.approx([0, 1])
    assert maps["marked=True"][36:, 36:].min() > 200 > 10 > maps["marked=True"][:28].max()


def test_a_rare_group_gets_a_map_without_tilting_the_mean_of_all():
    attributes = pd.DataFrame({"rare": np.arange(400) < 12})
    report = audit(static(400, attributes=attributes)[0], "blur", layouts=["pca"])
    assert "rare=True" in pictures(report, "saliency")
    assert one(report.tables["saliency"], key="all")["n"] == 40


@pytest.mark.parametrize(
    ("name", "task", "outputs"), [("keypoints", ak.Keypoints(), 30), ("recognition", ak.Recognition(), 4)]
)
def test_the_other_tasks_have_saliency(drawn, name, task, outputs):
    dataset = drawn[0].dataset(name).select(slice(96))
    mean = pictures(audit(dataset, "original", Corner(outputs), task), "saliency")["all"]
    assert mean[:28, :28].min() > 200 > 10 > mean[36:].max()


class Dead(Mirror):
    def forward(self, images):
        return super().forward(images.detach())


@pytest.mark.parametrize("model", [lambda images: images.mean(axis=(1, 2, 3)) - 127, Dead()])
def test_a_model_without_gradients_gets_one_note_and_its_faces(model):
    report = audit(static(12)[0], "blur", model)
    assert sum("aliency" in str(finding) for finding in said(report, "skipped")) == 1
    assert len(pictures(report, "face")) == 12
    assert not pictures(report, "saliency")


def test_a_damaged_file_has_no_picture_and_the_rest_survive_saving(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(12)]
    for path, image in zip(paths, static(12)[1], strict=True):
        Image.fromarray(image).save(path)
    paths[3].write_bytes(b"no image")
    report = audit(ak.Dataset(paths, np.arange(12) % 2, subjects="distinct"), "original")
    report.save(tmp_path / "model.audit")
    assert {*pictures(ak.load_report(tmp_path / "model.audit"), "face")} == {*range(12)} - {3}


def test_a_pixel_matcher_stays_near_chance_on_lfw(data):
    lfw = ak.load_dataset(data / "lfw")
    rows = np.array([np.flatnonzero(lfw.subjects == name)[:10] for name in np.unique(lfw.subjects)])
    audited, gallery = lfw.select(rows[:, ::2].ravel()), lfw.read(rows[:, 1::2].ravel())
    shown = pictures(audit(audited.replace(targets=np.arange(790) % 2), "blur", layouts=["pca"]), "face")

    def over_chance(probes):
        asked, known = (
            [np.ravel(Image.fromarray(i).resize((12, 12))) for i in each] for each in (probes, gallery)
        )
        return (cdist(asked, known).argmin(axis=1) // 5 == np.arange(790) // 5).mean() * 158

    assert over_chance([shown[row].astype(np.uint8) for row in range(790)]) < 4
    assert over_chance(audited.read(np.arange(790))) > 8
