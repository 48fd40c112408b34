import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

import auditkit_models as models
from auditkit.core.errors import InputError
from auditkit.synthetic import draw_faces
from auditkit_models.cards import with_card
from auditkit_models.experiments.public_data import EYE_COLUMNS, from_folder
from auditkit_models.gpu import packs, results
from auditkit_models.gpu.install import PAGE, WEIGHTS, install
from auditkit_models.gpu.jobs import Command, Job, Workspace, all_jobs
from auditkit_models.gpu.results import Results, Settings, load_results
from auditkit_models.gpu.runner import Runner

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(os.name != "posix", reason="jobs run in process groups")


def write_public_data(root, people=5):
    """Synthetic faces in the layouts of three of the public datasets."""
    faces = draw_faces(people, frames=8, size=48)
    names = [f"{row}.png" for row in range(len(faces.images))]
    scheme = faces.dataset("keypoints").points.names
    points = pd.DataFrame(
        faces.keypoints.reshape(-1, 30), columns=[f"{n}_{axis}" for n in scheme for axis in "xy"]
    )
    box = {"box_left": 2, "box_top": 2, "box_right": 46, "box_bottom": 46}
    blinks = {"label": faces.drowsy, "fully_shut": faces.drowsy, "subject": np.arange(len(names)) // 8, **box}
    tables = {
        "cew_faces/labels.csv": {"label": faces.drowsy, "subject": faces.subjects},
        "muct15/labels.csv": {"subject": faces.subjects, **points},
        "zju_blinks/frames.csv": blinks,
    }
    for table, columns in tables.items():
        (root / table).parent.mkdir(parents=True)
        pd.DataFrame({"image": names, **columns}).to_csv(root / table, index=False)
        for name, image in zip(names, faces.images, strict=True):
            Image.fromarray(image).save((root / table).with_name(name))
    eyes = pd.DataFrame(faces.keypoints[:, [1, 0]].reshape(-1, 4), columns=EYE_COLUMNS)
    eyes.assign(path=[f"cew_faces/{name}" for name in names]).to_csv(root / "cew_faces_eye_centres.csv")
    return root


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    return write_public_data(tmp_path_factory.mktemp("public"))


def test_the_commands_go_on_across_a_stop_on_another_machine_without_the_dashboards_packages(
    public, tmp_path
):
    absent = {"install": ["dash", "plotly", "umap"]}
    absent["run"] = [*absent["install"], "av", "bs4", "flask", "simplejpeg", "tomlkit"]
    for verb, names in absent.items():
        (tmp_path / verb).mkdir()
        for name in names:
            (tmp_path / verb / f"{name}.py").write_text("raise ImportError('not on this machine')")

    def start(*arguments):
        path = os.pathsep.join(map(str, [tmp_path / arguments[0], ROOT, ROOT / "reference_models"]))
        command = [sys.executable, "-m", "auditkit_models.gpu", *map(str, arguments)]
        # Dash's plugin for pytest is still registered here.
        environment = os.environ | {
            "PYTHONPATH": path,
            "AUDITKIT_DATA": "",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)

    def run(machine, *more):
        folders = [
            "--packs",
            tmp_path / "packs",
            "--results",
            machine / "results",
            "--scratch",
            machine / "scratch",
        ]
        chosen = ["--only", "cuda-tests", "--only", "model-drowsiness-cnn*", "--only", "hollosi-*"]
        return start("run", "--device", "cpu", "--rehearsal", "--workers", 1, *chosen, *folders, *more)

    for name in ("cew_faces", "muct15"):
        packs.Packs(tmp_path / "packs").write(name, from_folder(public))
    with run(tmp_path / "first") as first:
        assert [first.stdout.readline() for _ in range(2)][1] == "Finished model-drowsiness-cnn-fold0\n"
        first.send_signal(signal.SIGTERM)
    stopped = load_results(tmp_path / "first/results")
    assert "hollosi-muct15-seed0" not in stopped.files
    second = run(tmp_path / "second", "--resume", tmp_path / "first/results")
    printed = second.communicate()[0]
    assert (second.returncode, "7 of 7 jobs" in printed, "model-drowsiness" in printed) == (0, True, False), (
        printed
    )
    found = load_results(tmp_path / "second/results")
    assert set(found.files) == {"cuda-tests", "model-drowsiness-cnn-fold0", "hollosi-muct15-seed0"}

    installing = start(
        "install", public, "--results", tmp_path / "second/results", "--into", tmp_path / "tree"
    )
    assert "Installed drowsiness-cnn" in installing.communicate()[0]
    target = tmp_path / "tree" / WEIGHTS / "drowsiness-cnn.safetensors"
    model = models.load(target)
    assert all(words in models.card(model) for words in (" CPU", "Fine-tuned from", "| zju_blinks | clean |"))
    assert len(model.held_out(from_folder(public)("cew_faces"))) == 8
    assert all(words in (tmp_path / "tree" / PAGE).read_text() for words in ("rehearsal", "Wide-ResNet"))

    better = [row | {"value": 1.01} for row in model.record["card"]["audit"]]
    with_card(model, audit=better).save(target)
    kept = target.read_bytes()
    assert (
        "accuracy on cew_faces" in next(install(found, from_folder(public), tmp_path / "tree")).objections[0]
    )
    other = replace(found, settings=Settings("cpu"))
    assert "recipe has changed" in next(install(other, from_folder(public), tmp_path / "tree")).objections[0]
    assert target.read_bytes() == kept


def test_every_job_follows_those_it_needs_and_has_under_30_megabytes_of_data():
    jobs, seen = all_jobs(Settings()), set()
    for job in jobs:
        assert set(job.after) <= seen
        assert sum(packs.MEGABYTES[name] for name in job.packs) < 30
        seen.add(job.name)
    assert len(seen) == len(jobs)
    assert {f"model-{name}-fold0" for name in models.names()} <= seen
    assert list(dict.fromkeys(job.name.split("-")[0] for job in jobs))[:4] == [
        "cuda",
        "model",
        "benchmark",
        "hollosi",
    ]
    assert all((ROOT / f"{job.name.replace('-', 's/')}.py").exists() for job in jobs if job.alone)


def test_a_pack_that_must_shrink_keeps_its_labels_and_its_split(public, tmp_path, monkeypatch):
    load, store = from_folder(public), packs.Packs(tmp_path)
    original = load("muct15")
    monkeypatch.setitem(packs.MEGABYTES, "muct15", 0.08)
    store.write("muct15", load)
    packed = store.load("muct15")
    assert store.path("muct15").stat().st_size <= 80_000
    assert store.recompressed(["muct15"])
    assert (packed.points, packed.subjects.tolist()) == (original.points, original.subjects.tolist())
    np.testing.assert_array_equal(packed.targets, original.targets)
    assert np.abs(np.array(packed.read(), int) - original.read()).mean() < 5
    training = models.split(models.RECIPES["keypoints-capsnet"], {"muct15": original})[0]["muct15"]
    assert store.training_part("keypoints-capsnet", 0)["muct15"].ids.tolist() == training.ids.tolist()


def test_results_travel_in_parts_and_damage_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "PART_BYTES", 1000)
    Results(Settings(), {"earlier": bytes(5000)}, {}).save(tmp_path)
    whole = Results(Settings(), {"a": np.random.default_rng(0).bytes(2500)}, {"b": "log"})
    whole.save(tmp_path)
    parts = list(tmp_path.glob("*.bin"))
    assert (len(parts), load_results(tmp_path)) == (3, whole)
    parts[0].write_bytes(parts[0].read_bytes()[:-1])
    with pytest.raises(InputError, match="checksum"):
        load_results(tmp_path)
    parts[0].unlink()
    with pytest.raises(InputError, match="missing"):
        load_results(tmp_path)


def test_the_runner_goes_past_a_failure_and_leaves_no_process_at_the_deadline(tmp_path):
    pid, kept = tmp_path / "pid", []
    jobs = [
        Job("slow", Command(["sh", "-c", f"echo $$ > '{pid}'; exec sleep 600"])),
        Job("broken", Command(["sh", "-c", "echo out of memory; exit 3"])),
        Job("dependent", Command(["true"]), after=("broken",)),
        Job("unpacked", Command(["true"]), packs=("lfw",)),
        Job("beside", Command(["echo", "done"])),
        Job("timed", Command(["true"]), alone=True),
    ]
    space = Workspace(Settings("cpu"), packs.Packs(tmp_path), tmp_path)

    # The clock stands still until the quick jobs have ended, however busy the machine is.
    def clock():
        return 1.0 if pid.exists() and pid.read_text() and len(kept) == 3 else 0.0

    Runner(space, Results(space.settings, {}, {}), kept.append, 2, clock=clock).run(jobs, deadline=0.1)
    assert list(kept[-1].files) == ["beside"]
    assert "out of memory" in kept[-1].failures["broken"]
    give_up = time.monotonic() + 30
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(int(pid.read_text())).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < give_up
