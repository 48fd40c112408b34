"""A run that is broken off, resumed or spread over workers ends in the report of an unbroken one."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit.evaluation import cache, clean, shards
from auditkit.evaluation.disk_array import DiskArray
from auditkit.synthetic import draw_faces
from tests.planted import one

SETTINGS = {
    "attacks": [ak.attacks.PGD(eps=[0.002, 0.01], steps=2)],
    "corruptions": ["low_light"],
    "faces": "none",
}


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(clean, "SHARD_IMAGES", 20)
    monkeypatch.setattr("auditkit.evaluation.shards.ATTACKED_PIXELS", 20 * 16**2)


@pytest.fixture(scope="module")
def faces():
    return draw_faces(20, 4, size=24).dataset("recognition")


@pytest.fixture
def net():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.LeakyReLU(), nn.Flatten(), nn.Linear(784, 16))


@pytest.fixture
def done(monkeypatch):
    """The names of the shards that have been worked out and kept."""
    names, save = [], cache.ShardCache.save

    def counted(store, dataset, job, result):
        save(store, dataset, job, result)
        names.append(job.work.__name__)

    monkeypatch.setattr(cache.ShardCache, "save", counted)
    return names


def run(model, data, mean=0, **settings):
    return ak.Auditor(model, ak.Recognition(), size=(16, 16), mean=mean, device="cpu").run(
        data, **SETTINGS | settings
    )


def assert_same(report, other):
    for name, table in report.tables.items():
        pd.testing.assert_frame_equal(table, other.tables[name])


@pytest.mark.parametrize("kept", [1, 4, 6])
def test_a_full_disk_loses_no_finished_shard(net, faces, tmp_path, done, monkeypatch, kept):
    with monkeypatch.context() as full:
        savez = np.savez

        def failing(file, **arrays):
            savez(file, **arrays)
            if len(done) == kept:
                raise OSError(28, "No space left on device")

        full.setattr(np, "savez", failing)
        with pytest.raises(OSError, match="No space"):
            run(net, faces, resume=tmp_path)
    assert len(list(tmp_path.glob("*.shard*"))) == kept
    assert_same(run(net, faces, resume=tmp_path), run(net, faces))
    assert done == ["clean"] * 4 + ["attacked"] * 3 + ["corrupted"]


def test_a_damaged_shard_is_worked_out_again(net, faces, tmp_path, done):
    whole = run(net, faces, resume=tmp_path)
    shard = next(tmp_path.glob("*.shard"))
    shard.write_bytes(shard.read_bytes()[:500])
    assert_same(run(net, faces, resume=tmp_path), whole)
    assert len(done) == 9


@pytest.mark.parametrize("change", ["weights", "layer", "private", "pixel", "label", "mean", "seed", "steps"])
def test_a_change_is_never_served_from_stale_work(net, faces, tmp_path, done, change):
    run(net, faces, resume=tmp_path)
    images, targets = np.stack(faces.read()), faces.targets.copy()
    images[0, 0, 0, 0] ^= change == "pixel"
    targets[0] = targets[-1 if change == "label" else 0]
    net[0].bias.data += 1e-3 * (change == "weights")
    if change == "private":
        net._gate = 0.35
    net[1].negative_slope += 0.1 * (change == "layer")
    data = ak.Dataset(images, targets, attributes=faces.attributes) if change in ("pixel", "label") else faces
    settings = {
        "mean": {"mean": 0.1},
        "seed": {"seed": 1},
        "steps": {"attacks": [ak.attacks.PGD(eps=[0.002, 0.01])]},
    }
    run(net, data, resume=tmp_path, **settings.get(change, {}))
    assert len(done) == 16


def test_a_function_needs_a_version_to_resume(faces, tmp_path, done):
    def embed(images):
        return images.reshape(len(images), -1)[:, ::7] - 128.0

    with pytest.raises(ak.InputError, match="version="):
        run(embed, faces, resume=tmp_path, attacks=[])
    for version, count in (("1", 5), ("1", 5), ("2", 10)):
        run(embed, faces, resume=tmp_path, attacks=[], version=version)
        assert len(done) == count


def test_any_number_of_decoding_threads_gives_the_same_report(net, faces, monkeypatch):
    monkeypatch.setattr("auditkit.evaluation.cores.usable_cores", lambda: 1)
    alone = run(net, faces)
    monkeypatch.setattr("auditkit.evaluation.cores.usable_cores", lambda: 7)
    assert_same(run(net, faces), alone)


def test_any_executor_gives_the_same_report(net, faces):
    pytest.importorskip("cloudpickle")
    with ThreadPoolExecutor(3) as pool:
        assert_same(run(net, faces, executor=pool), run(net, faces))


def test_dask_workers_give_the_same_report_even_if_one_is_lost(net, faces, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    torch.export.save(
        torch.export.export(net.eval(), (torch.zeros(8, 3, 16, 16),)), path := tmp_path / "a.pt2"
    )
    alone = run(path, faces)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_same(run(net, faces, executor=client), run(net, faces))
        doomed, save = [min(client.run(os.getpid).values())], cache.ShardCache.save

        def losing(store, dataset, job, result):
            if doomed and job.work is shards.attacked:
                os.kill(doomed.pop(), signal.SIGKILL)
            save(store, dataset, job, result)

        monkeypatch.setattr(cache.ShardCache, "save", losing)
        assert_same(run(path, faces, executor=client, resume=tmp_path / "work"), alone)
        assert not doomed


def test_batches_are_halved_until_they_fit(net, faces):
    class Cramped(nn.Sequential):
        def forward(self, images):
            if len(images) > (9 if images.requires_grad else 30):
                raise torch.OutOfMemoryError
            return super().forward(images)

    np.testing.assert_allclose(
        run(Cramped(*net), faces).metrics()["value"], run(net, faces).metrics()["value"]
    )


@pytest.mark.cuda
def test_a_gpu_that_really_runs_out_of_memory_finishes_the_audit(net, faces):
    class Greedy(nn.Sequential):
        def forward(self, images):
            torch.empty(
                len(images) * torch.cuda.mem_get_info()[1] // 12, dtype=torch.uint8, device=images.device
            )
            return super().forward(images)

    report = ak.Auditor(Greedy(*net), ak.Recognition(), size=(16, 16)).run(faces, **SETTINGS)
    np.testing.assert_allclose(
        report.metrics(metric="fnmr")["value"], run(net, faces).metrics(metric="fnmr")["value"], atol=0.04
    )


@pytest.mark.parametrize("stored", [False, True])
def test_a_large_dataset_is_scored_whole_and_mapped_on_a_sample(monkeypatch, stored):
    monkeypatch.setattr(clean, "MOST_VIEWED_STORED" if stored else "MOST_VIEWED", 150)
    data = draw_faces(50, 8, size=24).dataset("drowsiness")

    def brightness(images):
        return images.mean(axis=(1, 2, 3)) - 120

    logits = brightness(np.stack(data.read()))
    model = ak.Predictions(pd.DataFrame({"id": data.ids, "logit": logits})) if stored else brightness
    report = ak.Auditor(model, ak.Drowsiness()).run(
        data, attacks=[], corruptions=[] if stored else ["jpeg"], max_perturbed=60
    )
    accuracy = one(report.metrics(condition="clean"), metric="accuracy")
    assert (accuracy["n"], accuracy["value"]) == (400, pytest.approx(((logits >= 0) == data.targets).mean()))
    assert report.grid(metric="accuracy")["n"].sum() == 150
    assert any("a sample of 150" in finding for finding in report.findings)


def test_a_disk_array_reads_back_like_an_array():
    shelf, array = DiskArray(10, (2, 3)), np.zeros((10, 2, 3), np.uint8)
    rows = np.array([4, 5, 6, 1])
    shelf[rows] = array[rows] = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    for index in (5, slice(3, 10), np.array([9, 1, 5, 6]), np.array([], int)):
        np.testing.assert_array_equal(shelf[index], array[index])
    np.testing.assert_array_equal(shelf.view(rows)[1:], array[rows][1:])
