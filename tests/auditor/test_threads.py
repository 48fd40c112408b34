"""Worker threads change no result, and never share the user's state."""

import threading
import time

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit.evaluation import cores
from auditkit.evaluation.isolation import copies_are_independent
from auditkit.models.threads import spread, spread_model, worker_threads
from auditkit.synthetic import draw_faces

SCRATCH = {}
SCALE = 2.0


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 7 * 7, 2))

    def forward(self, x):
        return self.body(x) * SCALE


class KeepsState(Plain):
    def forward(self, x):
        self.last = self.body(x)
        torch.ones(300, 300).sum()  # lets another thread in
        return self.last * SCALE


class UsesGlobal(Plain):
    def forward(self, x):
        return remember(super().forward(x))


class UsesClass(Plain):
    seen = []  # noqa: RUF012


def remember(value):
    SCRATCH["value"] = value
    time.sleep(1e-4)
    return SCRATCH["value"]


def hooked():
    net, seen = Plain(), []
    net.body.register_forward_hook(lambda module, inputs, outputs: seen.append(outputs))
    return net


def locked():
    net = Plain()
    net.lock = threading.Lock()
    return net


@pytest.fixture(scope="module")
def faces():
    return draw_faces(20, size=32).dataset("drowsiness")


def scores(monkeypatch, count, model, faces, corruptions=("glare", "roll"), **options):
    monkeypatch.setattr(cores, "usable_cores", lambda: count)
    auditor = ak.Auditor(model, ak.Drowsiness(), size=(16, 16), **options)
    attacks = [ak.attacks.PGD(steps=2)] if isinstance(model, nn.Module) else []
    return auditor.run(faces, attacks=attacks, corruptions=corruptions, analyses=[]).tables["scores"]


@pytest.mark.parametrize("kind", [Plain, KeepsState, UsesGlobal])
def test_scores_are_the_same_on_any_number_of_threads(monkeypatch, faces, kind):
    before = torch.get_num_threads()
    one, three = (scores(monkeypatch, count, kind(), faces) for count in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=kind is not UsesGlobal, atol=1e-5)
    assert torch.get_num_threads() == before


def test_a_plain_module_runs_on_the_worker_threads(monkeypatch, faces):
    threads, convolve = set(), nn.Conv2d._conv_forward

    def noted(*arguments):
        threads.add((threading.current_thread().name, torch.get_num_threads()))
        return convolve(*arguments)

    monkeypatch.setattr(nn.Conv2d, "_conv_forward", noted)
    scores(monkeypatch, 2, Plain(), faces)
    assert {("auditkit_0", 1), ("auditkit_1", 1)} <= threads


@pytest.mark.parametrize("part", ["model", "detector", "corruption"])
def test_the_users_functions_stay_on_the_calling_thread(monkeypatch, faces, part):
    threads = set()

    def noted(result):
        threads.add(threading.get_ident())
        return result

    model = (lambda images: noted(images.mean(axis=(1, 2, 3)) - 99)) if part == "model" else Plain()
    crop = (lambda images: noted(np.tile([2, 2, 30, 30], (len(images), 1)))) if part == "detector" else None
    corruptions = ["glare", noted] if part == "corruption" else ["glare"]
    scores(monkeypatch, 3, model, faces, corruptions, crop=crop)
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("make", [Plain, KeepsState, lambda: lambda images: np.tanh(images.mean())])
def test_copies_that_reach_only_their_own_state_are_independent(make):
    assert copies_are_independent(make())


@pytest.mark.parametrize(
    "make",
    [
        UsesGlobal,
        UsesClass,
        hooked,
        locked,
        lambda: lambda images, seen=[]: seen.append(images),
        lambda: lambda images: np.random.seed(0),
        lambda: lambda images: time.sleep(1),
    ],
)
def test_copies_that_could_share_state_are_not(make):
    assert not copies_are_independent(make())


def test_nested_pieces_finish_in_order_although_every_thread_waits():
    with worker_threads(2, run_model=True):
        rows = spread_model(lambda row: list(spread(lambda column: (row, column), range(9))), range(5))
        assert list(rows) == [[(row, column) for column in range(9)] for row in range(5)]


def test_a_failure_ends_the_work_and_leaves_no_thread():
    done = []

    def work(number):
        time.sleep(0.002)
        done.append(1 / number)

    with pytest.raises(ZeroDivisionError), worker_threads(2, run_model=True):
        list(spread_model(work, range(5000)))
    assert len(done) < 4000
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("auditkit")]


def test_the_containers_quota_limits_the_cores(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    assert cores.usable_cores() == 3
