import copy
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import auditkit as ak
from auditkit.models.fusing import Fused, fuse, fused
from auditkit.models.fusing.layers import FirstConvolution
from auditkit.models.predictor import make_predictor

PIXELS = torch.randint(256, (6, 3, 12, 12), generator=torch.Generator().manual_seed(0)).byte()


class Net(nn.Module):
    """Layers that `body` wires together."""

    def __init__(self, body):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.calls = body, 0
        self.first, self.second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1, bias=False)
        self.wide = nn.Conv2d(3, 8, (5, 3), stride=(2, 3), padding=(3, 1), dilation=(2, 1))
        self.norm, self.bare = nn.BatchNorm2d(8), nn.BatchNorm2d(8, affine=False)
        self.relu, self.pool, self.head = nn.ReLU(), nn.MaxPool2d(2), nn.Linear(8, 2)
        self.unit = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2))
        for layer in (self.norm, self.bare, self.unit[1]):
            layer.running_mean.normal_(0, 0.2)
            layer.running_var.uniform_(0.3, 2)
            for weights in layer.parameters():
                weights.data.normal_()

    def forward(self, images):
        return self.head(self.body(self, images).mean(dim=(2, 3)))


def read_twice(net, images):
    maps = net.first(images)
    return net.relu(net.norm(maps)) + net.relu(maps) + maps


def frozen_branch(net, images):
    with torch.no_grad():
        fixed = net.norm(net.first(images))
    return fixed * net.first(images)


def by_brightness(net, images):
    maps = net.first(images)
    return net.norm(maps) if images.mean() > 0.1 else maps + net.unit(images).mean()


def counting(net, images):
    net.calls += 1
    return net.norm(net.first(images))


def aliased(net, images):
    maps = same = net.first(images)
    maps += 1  # which a graph records as a new tensor
    return maps * same


BODIES = {
    "chain": lambda net, x: net.pool(net.relu(net.norm(net.first(x)))),
    "functional": lambda net, x: net.pool(functional.relu(net.bare(net.first(x)), inplace=True)),
    "odd size": lambda net, x: net.pool(net.relu(net.wide(x[..., 1:, :]))[..., :3]),
    "shared layers": lambda net, x: net.norm(net.second(net.relu(net.second(net.norm(net.first(x)))))),
    "lone norms": lambda net, x: net.relu(net.bare(net.relu(net.norm(net.first(x).tanh())))),
    "read twice": read_twice,
    "no_grad": frozen_branch,
    "branches": by_brightness,
}


def results(network, images):
    images = images.clone().requires_grad_()
    outputs = network(images)
    return network(images.detach()), outputs, torch.autograd.grad(outputs[:, 0].sum(), images)[0]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("brightness", [0.1, 1])
def test_the_copy_has_the_modules_outputs_and_gradients(body, brightness):
    net = Net(BODIES[body]).eval().requires_grad_(False)
    before, images = copy.deepcopy(net), PIXELS / 255 * brightness
    torch.testing.assert_close(results(fuse(net), images), results(before, images), rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(net.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert not any("forward" in vars(layer) for layer in net.modules())


@pytest.mark.parametrize("body", [BODIES["chain"], lambda net, x: net.unit(x[: len(x)])])
def test_batch_norm_is_folded_away_even_inside_code_that_cannot_be_traced(body, monkeypatch):
    faster = fuse(Net(body).eval().requires_grad_(False))
    monkeypatch.delattr(functional, "batch_norm")
    assert faster(PIXELS / 255).shape == (6, 2)


@pytest.mark.parametrize(("body", "used"), [(BODIES["chain"], True), (counting, False), (aliased, False)])
def test_a_copy_that_differs_or_would_lose_state_is_not_used(body, used):
    predictor = make_predictor(Net(body), ak.Drowsiness(), device="cpu")
    original = predictor.model
    with predictor.running(), fused(predictor, PIXELS):
        assert isinstance(predictor.model.gradient_model.network.forward, Fused) == used
    assert predictor.model is original


def test_a_hook_on_the_users_layer_sees_that_layers_own_output():
    net, seen = Net(BODIES["chain"]).eval().requires_grad_(False), []
    faster = fuse(net)
    with net.first.register_forward_hook(lambda layer, given, maps: seen.append(maps)):
        faster(PIXELS / 255)
    torch.testing.assert_close(seen, [net.first(PIXELS / 255)])


def test_an_audit_follows_weights_that_changed_since_the_last():
    net = Net(BODIES["chain"])
    auditor = ak.Auditor(net, ak.Drowsiness("logits"))
    data = ak.Dataset(PIXELS.permute(0, 2, 3, 1).numpy(), np.ones(6, int))
    for shift, accuracy in ((100, 1), (-100, 0)):
        net.head.weight.data = torch.stack([torch.zeros(8), torch.ones(8)]) * np.sign(shift).item()
        net.norm.bias.data.fill_(abs(shift))
        table = auditor.run(data, attacks=[], corruptions=[], analyses=[]).metrics()
        assert table.loc[table["metric"] == "accuracy", "value"].tolist() == [accuracy]


@pytest.mark.parametrize("count", [1, 5])
def test_a_padded_batch_gives_only_its_own_images_results(count):
    predictor, images = (
        make_predictor(Net(BODIES["chain"]), ak.Drowsiness(), device="cpu"),
        PIXELS[:count] / 255,
    )
    with predictor.running():
        expected = results(predictor.model, images)
        with fused(predictor, PIXELS):
            torch.testing.assert_close(results(predictor.model, images), expected, rtol=1e-4, atol=1e-6)


def test_an_executors_workers_run_the_same_copy():
    auditor = ak.Auditor(Net(BODIES["chain"]), ak.Drowsiness("logits"), device="cpu")
    data = ak.Dataset(PIXELS.permute(0, 2, 3, 1).numpy(), np.arange(6) % 2)
    options = {"attacks": [ak.attacks.PGD(4 / 255)], "corruptions": [], "analyses": []}
    with ThreadPoolExecutor(1) as pool:
        here, there = (auditor.run(data, executor=each, **options).tables["scores"] for each in (None, pool))
    assert here.equals(there)


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("stride", [1, 2, 3, 8])
def test_a_first_convolution_has_torchs_gradient_for_any_window_and_image(size, stride):
    torch.manual_seed(0)
    for padding, shape in product(range(size), [(1, 8, 8), (3, 13, 18), (2, 17, 9)]):
        layer, images = (
            nn.Conv2d(shape[0], 4, size, stride, padding).requires_grad_(False),
            torch.rand(2, *shape),
        )
        assert FirstConvolution.suits(layer)
        ours, theirs = (
            results(lambda x, each=each: each(x).sin(), images) for each in (FirstConvolution(layer), layer)
        )
        torch.testing.assert_close(ours, theirs)
