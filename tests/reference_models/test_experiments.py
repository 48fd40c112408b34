from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import auditkit_models as models
from auditkit import load_dataset, load_report
from auditkit.cli import app
from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit_models import baselines, experiments
from auditkit_models.experiments.haq import MODELS
from auditkit_models.experiments.hollosi import efficiency
from auditkit_models.networks import MultiView


def shrunk(experiment, trials=slice(None)):
    def shrink(recipe):
        small = {"widths": [8, 8], "blocks": 1, "side": 8} if "widths" in recipe.options else {}
        return replace(recipe.with_options(**small), epochs=1)

    chosen = np.array(experiment.trials)[trials]
    return replace(experiment, trials=[replace(trial, recipe=shrink(trial.recipe)) for trial in chosen])


@pytest.fixture(scope="module")
def folder(faces, tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "cabin"
    root.mkdir()
    rows = ["image,label,subject"]
    for row in range(80):
        Image.fromarray(faces.images[row]).save(root / f"{row}.png")
        rows.append(f"{row}.png,{int(faces.drowsy[row])},{faces.subjects[row]}")
    (root / "labels.csv").write_text("\n".join(rows))
    return root


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_train_writes_a_model_that_an_audit_file_can_name(folder, tmp_path):
    settings, model = tmp_path / "audit.toml", tmp_path / "mine.safetensors"
    settings.write_text(
        f'[model]\nbundled = "{model.name}"\n[datasets.cabin]\npath = "{folder.as_posix()}"\n'
        "[run]\nattacks = []\ncorruptions = []\n[output]\nhtml = false\n"
    )
    result = command("train", "eyes-cnn", settings, "-o", model, "--epochs", 1, "--size", 16)
    assert result.exit_code == 0, result.output
    assert "cabin, 64 images of 8 people" in result.output
    assert "| cabin | clean | accuracy |" in command("card", model).output
    assert not list(tmp_path.glob("*.resume"))
    assert command("run", settings).exit_code == 0
    assert load_report(tmp_path / "out" / "audit.audit").models == ["mine"]


def test_train_from_a_model_follows_its_report_and_compares_the_two(folder, tmp_path):
    audit, model = tmp_path / "before.audit", tmp_path / "mine.safetensors"
    run = {"attacks": [], "corruptions": ["low_light"], "analyses": []}
    models.auditor("eyes-cnn").run(load_dataset(folder), **run).save(audit)
    result = command("train", "--from", "eyes-cnn", folder, "--report", audit, "-o", model, "--epochs", 1)
    assert result.exit_code == 0, result.output
    assert all(words in result.output for words in ("From its audit", "## Against eyes-cnn", "research only"))
    assert command("train", "--from", model, folder, "-o", model).exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eye-cnn"], "did you mean 'eyes-cnn'"),
        (["eyes-cnn", "--backbone", "resnet18"], "no backbone"),
        (["eyes-cnn", "--device", "tpu"], "not available"),
        (["keypoints-capsnet"], "learns keypoints"),
        (["eyes-cnn", "--report", "before.audit"], "--from"),
        (["drowsiness-cnn", "--from", "eyes-cnn"], "keep those"),
    ],
)
def test_train_refuses_bad_input_with_code_2(folder, tmp_path, arguments, message):
    result = command("train", arguments[0], folder, "-o", tmp_path / "m.safetensors", *arguments[1:])
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not list(tmp_path.iterdir())


def test_ngxande_tests_each_model_on_people_whom_no_model_saw_and_reuses_finished_trials(
    faces, tiny, tmp_path
):
    whole = faces.dataset("drowsiness")
    experiment = experiments.ngxande(
        tiny("eyes-cnn"), {"a": whole.select(slice(72)), "b": whole.select(slice(48, 120))}
    )
    report = experiment.run(tmp_path)
    assert experiment.tables(report)["Accuracy on held-out people"].shape == (2, 2)
    learnt = {
        person for trial in experiment.trials for data in trial.training.values() for person in data.subjects
    }
    assert not learnt & set(report.samples["subject"])
    assert len(report.grid("greedy"))
    assert replace(experiment.trials[0], auditor=None).run(tmp_path).models == ["trained on a"]


def test_hollosis_tables_train_under_attack_and_the_audit_does_not(faces, tmp_path):
    datasets = {"synthetic": faces.dataset("keypoints").select(slice(0, 120, 3))}
    audit, tables = experiments.hollosi(datasets), experiments.hollosi_tables(datasets)
    assert [trial.recipe.attack for trial in audit.trials] == [None] * 4
    assert len({(trial.name.split(" / ")[0], trial.recipe.attack) for trial in tables.trials}) == 32
    tables = shrunk(tables, [16, 17])
    third, fourth, _ = tables.tables(tables.run(tmp_path)).values()
    clean, attacked = third.loc["CapsNet", ["no attack", "FGSM"]].astype(float)
    assert float(fourth.loc["CapsNet", "FGSM"].rstrip("%")) == pytest.approx(
        100 * (1 - attacked / clean), abs=0.02
    )
    assert "mean shape" in third.index


def test_efficiency_is_one_less_the_mean_absolute_error():
    assert efficiency(np.array([[0.5, 0.5, np.nan]]), np.array([[0.52, 0.46, 0.9]])) == pytest.approx(0.97)


def test_haq_turns_faces_after_aligning_them(faces, tmp_path):
    data = faces.dataset("recognition").select(slice(48))
    experiment = shrunk(experiments.haq("synthetic", data, by="glasses"), [2, 5, 6, 7])
    assert tuple(trial.name for trial in experiments.haq("synthetic", data).trials) == MODELS
    report = experiment.run(tmp_path)
    rank1 = report.metrics(model="Eigenfaces", metric="rank1").set_index("condition")["value"]
    assert rank1["clean"] > rank1["turn_180"] + 0.3
    assert list(experiment.tables(report)["Rank-1 accuracy"].index) == [
        "CapsNet-FR 30",
        "CNN embedding",
        "MM-DFR",
        "Eigenfaces",
    ]
    unaligned = experiments.haq("synthetic", data, align="none").trials
    assert np.array_equal(
        *(
            each[0].tests["synthetic"].read()
            for each in (unaligned, experiments.haq("synthetic", data).trials[4:])
        )
    )
    assert "plain CapsNet" not in [trial.name for trial in unaligned]
    with pytest.raises(InputError, match="each person"):
        experiments.haq("synthetic", data, hold_out="glasses=maybe")


@pytest.mark.parametrize("fit", [baselines.eigenfaces, baselines.boosted_lda, baselines.pal])
def test_classical_baselines_name_noisy_copies_of_planted_patterns(fit):
    random = np.random.default_rng(0)
    names = np.array(["c", "a", "b"] * 12)
    images = np.tile(random.integers(150, size=(3, 8, 8, 1)), (12, 1, 1, 1)) + random.integers(
        100, size=(36, 8, 8, 1)
    )
    scores = fit(images[:27].astype(np.uint8), names[:27])(images[27:].astype(np.uint8))
    assert np.array(["a", "b", "c"])[scores.argmax(1)].tolist() == names[27:].tolist()


def test_each_of_mm_dfrs_networks_learns_from_its_own_view_alone():
    network = MultiView((3, 40, 40), 5).train()
    network(torch.rand(4, 3, 40, 40))[:, :, 2].square().sum().backward()
    for weights in network.parameters():
        assert weights.grad.reshape(8, -1).any(1).nonzero().flatten().tolist() == [2]


def test_pooled_folds_score_each_sample_by_the_model_that_held_it_out(faces, tiny):
    recipe, datasets = (
        tiny("eyes-cnn"),
        {"data": Dataset(faces.images[::3], faces.drowsy[::3], subjects=faces.subjects[::3])},
    )
    sides = [models.split(recipe, datasets, fold) for fold in range(5)]
    folds = [(models.train(recipe, learnt), held) for learnt, held in sides]
    scores = experiments.pooled(folds, datasets).samples.set_index("id")["score"]
    model, held = folds[3]
    own = model.auditor().run(held, attacks=[], corruptions=[]).samples
    np.testing.assert_allclose(scores[own["id"]], own["score"], atol=1e-6)
