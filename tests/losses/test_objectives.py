"""An objective must be positive exactly where the audit's judge, which is written in NumPy, finds an error."""

import numpy as np
import pandas as pd
import pytest
import torch

import auditkit as ak
from auditkit.losses import DrowsyMargin, LandmarkError, kl_divergence, objective
from auditkit.synthetic import draw_faces
from auditkit.tasks import Clean, InputMap

COUNT = 120
BLANK = np.zeros((COUNT, 4, 4), np.uint8)


def both_verdicts(task, dataset, outputs, to_source=None):
    """The judge's scores and the objective, with some faces lost."""
    outputs = np.array(outputs, np.float32)
    outputs[::17] = np.nan
    input_map = InputMap(np.tile(np.eye(2, 3), (COUNT, 1, 1)) if to_source is None else to_source, (20, 30))
    dataset, predictions = task.prepare({"a": dataset}, "a")["a"], task.decode(outputs, input_map)
    scorer = task.scorers({"a": Clean(dataset, predictions, np.full((COUNT, 2), 64))}, "a", 0)["a"]
    rows = np.flatnonzero(scorer.scored)
    scores = scorer.score(rows, predictions[rows], 1000).columns
    assert 0.1 < scores["error"].mean() < 0.9
    return scores, objective(scorer, rows, input_map[rows]), torch.from_numpy(outputs[rows])


@pytest.mark.parametrize(
    ("settings", "draw"),
    [
        ({}, lambda rng: rng.integers(-2, 3, COUNT)),
        ({"drowsy": 0}, lambda rng: rng.integers(-2, 3, (COUNT, 1))),
        ({}, lambda rng: rng.choice([-np.inf, 0, 1], (COUNT, 2))),
        ({"drowsy": [0, 3], "threshold": 0.3}, lambda rng: rng.normal(size=(COUNT, 4))),
        ({"output": "probabilities"}, lambda rng: rng.choice([0, 0.25, 0.5, 1], COUNT)),
        ({"output": "probabilities", "threshold": 0.2}, lambda rng: rng.dirichlet([1, 1, 1], COUNT)),
        ({"output": "scores", "threshold": 0.7}, lambda rng: rng.random((COUNT, 2))),
        ({"output": "scores"}, lambda rng: rng.choice([0, 0.25, 0.5], (COUNT, 2))),
        ({"output": "scores", "threshold": 3}, lambda rng: rng.integers(6, size=COUNT)),
        ({"output": "scores", "drowsy": 0, "threshold": 0.25}, lambda rng: rng.integers(3, size=COUNT) / 4),
    ],
)
def test_drowsiness_agrees_with_the_judge_even_on_ties(settings, draw):
    rng = np.random.default_rng(0)
    scores, loss, outputs = both_verdicts(
        ak.Drowsiness(**settings), ak.Dataset(BLANK, rng.integers(2, size=COUNT)), draw(rng)
    )
    np.testing.assert_array_equal(loss.failure_margin(outputs) > 0, scores["error"])


def test_identity_scores_agree_with_the_judge_even_on_ties():
    rng, people = np.random.default_rng(0), np.arange(COUNT) % 4
    task = ak.Recognition("scores", identities=[3, 2, 1, 0])
    scores, loss, outputs = both_verdicts(task, ak.Dataset(BLANK, people), rng.integers(4, size=(COUNT, 4)))
    np.testing.assert_array_equal(loss.failure_margin(outputs) > 0, scores["error"])


@pytest.mark.parametrize("protocol", ["gallery", "roles", "pairs"])
@pytest.mark.parametrize(("distance", "threshold"), [("cosine", 0.7), ("euclidean", 2.0)])
def test_embeddings_agree_with_the_judge(protocol, distance, threshold):
    rng, people = np.random.default_rng(0), np.arange(COUNT) % 12
    dataset = ak.Dataset(BLANK, people)
    if protocol == "roles":  # two images of each of ten people, and two strangers
        roles = np.where((np.arange(COUNT) < 24) & (people < 10), "gallery", "probe")
        dataset = ak.Dataset(BLANK, people, attributes=pd.DataFrame({"role": roles}))
    if protocol == "pairs":
        second = np.arange(12, COUNT)
        first = (second + second % 3 // 2) % 12
        pairs = pd.DataFrame({"first": first, "second": second, "same": first == people[second], "fold": 0})
        dataset = dataset.replace(pairs=pairs)
    embeddings = rng.normal(size=(12, 6))[people] + 0.6 * rng.normal(size=(COUNT, 6))
    scores, loss, outputs = both_verdicts(
        ak.Recognition(distance=distance, threshold=threshold), dataset, embeddings
    )
    np.testing.assert_array_equal(loss.failure_margin(outputs) > 0, scores["error"])
    np.testing.assert_array_equal(
        loss.aimed("impersonation").failure_margin(outputs) > 0, scores["impersonated"]
    )


@pytest.mark.parametrize("settings", [{}, {"units": "fraction", "order": "yx"}, {"units": "centered"}])
def test_landmark_error_is_the_judges_in_any_units_and_in_a_mirror(settings):
    rng, dataset = np.random.default_rng(0), draw_faces(COUNT, 1, size=32).dataset("keypoints")
    task, targets = ak.Keypoints(**settings), dataset.targets.copy()
    to_source = np.tile([[2.0, 0.1, 3], [-0.1, 1.5, -2]], (COUNT, 1, 1))
    to_source[::2, :, 0] *= -1
    points = targets + rng.normal(size=targets.shape) * rng.random((COUNT, 1, 1)) * 3
    points[::2] = points[::2][:, task.scheme.mirrored]
    maps = task.to_source(InputMap(to_source, (20, 30)))
    outputs = (points - maps[:, None, :, 2]) @ np.linalg.inv(maps[:, :, :2]).swapaxes(1, 2)
    targets[::3, 10:13] = np.nan
    scores, loss, outputs = both_verdicts(task, dataset.replace(targets=targets), outputs, to_source)
    np.testing.assert_allclose(loss(outputs) + 0.1, scores["nme"], atol=1e-5)
    np.testing.assert_array_equal(loss.failure_margin(outputs) > 0, scores["error"])


def test_an_unlabelled_or_exact_point_gives_no_gradient_and_spoils_no_other():
    outputs = torch.tensor([[[3.0, 4], [1, 1], [2, 2]]], requires_grad=True)
    LandmarkError(torch.tensor([[[0, 0], [torch.nan] * 2, [2, 2]]]), torch.ones(1))(outputs).backward()
    torch.testing.assert_close(outputs.grad, torch.tensor([[[0.3, 0.4], [0, 0], [0, 0]]]))


def test_losses_keep_their_gradient_on_huge_logits():
    logits = torch.tensor([[900.0, -900.0]], requires_grad=True)
    for loss in (DrowsyMargin(torch.zeros(1))(logits), kl_divergence(logits, logits.detach() * 1.01)):
        assert torch.autograd.grad(loss, logits)[0][0, 1] > 0
