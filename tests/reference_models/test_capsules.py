import pytest
import torch

from auditkit_models.networks import PrimaryCapsules, Routing, exponential_squash, margin_loss, squash


def literal_squash(s):
    norm = s.square().sum().sqrt()
    return norm**2 / (1 + norm**2) * s / norm


def literal_equation_7(s):
    norm = s.square().sum().sqrt()
    return (s - torch.exp(-norm) * s) / (norm + 1e-7)


def literal_routing(layer, u, update, activation):
    """Sabour's Procedure 1 for one image, a capsule at a time. `update` gives what is added to b_ij."""
    inputs, outputs = range(len(u)), range(len(layer.weight))
    votes = [[layer.weight[j, :, :, i] @ u[i] for j in outputs] for i in inputs]
    b = u.new_zeros(len(inputs), len(outputs))
    for _ in range(3):
        c = b.exp() / b.exp().sum(1, keepdim=True)
        v = torch.stack([activation(sum(c[i, j] * votes[i][j] for i in inputs)) for j in outputs])
        b = b + torch.stack([torch.stack([update(votes[i][j], v, j) for j in outputs]) for i in inputs])
    return v


def agreement(vote, v, j):
    return vote @ v[j]


def equation_6(vote, v, j):
    return v.norm(dim=1).sum()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(
    ("iterations", "activation", "update", "literal"),
    [(3, squash, agreement, literal_squash), (1, exponential_squash, equation_6, literal_equation_7)],
    ids=["dynamic", "uniform"],
)
def test_routing_and_its_gradients_equal_the_literal_equations(
    iterations, activation, update, literal, device
):
    torch.manual_seed(0)
    layer = Routing(6, 4, (3, 5), iterations, activation).to(device, torch.float64)
    torch.nn.init.normal_(layer.weight)  # votes large enough for the coupling to move
    capsules = torch.randn(2, 6, 3, dtype=torch.float64, device=device, requires_grad=True)
    ours = layer(capsules)
    expected = torch.stack([literal_routing(layer, u, update, literal) for u in capsules])
    torch.testing.assert_close(ours, expected)
    direction, leaves = torch.randn_like(ours), [capsules, layer.weight]
    torch.testing.assert_close(*(torch.autograd.grad(each, leaves, direction) for each in (ours, expected)))


@pytest.mark.parametrize("activation", [squash, exponential_squash])
def test_a_zero_vector_squashes_to_zero_with_a_finite_gradient(activation):
    zero = torch.zeros(1, 8, requires_grad=True)
    activation(zero).sum().backward()
    assert not activation(zero).any()
    assert zero.grad.isfinite().all()


def test_margin_loss_matches_a_worked_example():
    lengths = torch.tensor([[0.7, 0.3, 0.05], [0.1, 0.0, 0.95]])
    assert margin_loss(lengths, torch.tensor([0, 2])).tolist() == pytest.approx([0.2**2 + 0.5 * 0.2**2, 0])


def test_primary_capsules_have_sabours_count_and_each_comes_from_one_place():
    layer = PrimaryCapsules(4, maps=32)
    torch.nn.init.zeros_(layer.conv.bias)
    features = torch.zeros(1, 4, 20, 20)
    features[..., 0, 0] = 1  # only the first of the 6×6 positions sees it
    lengths = layer(features).norm(dim=2)
    assert lengths.shape == (1, 1152)
    assert (lengths > 0).sum() == 32
    assert lengths.max() < 1
