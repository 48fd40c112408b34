import pytest
import torch
from safetensors.torch import save_file

from auditkit.core.errors import InputError
from auditkit_models import RECIPES
from auditkit_models.networks import ARCHITECTURES, CapsNet, FrozenBackbone, SimpleCNN, wide_resnet
from auditkit_models.networks.layers import LocalContrast, Standardise


def parameters(network):
    return sum(weights.numel() for weights in network.parameters())


def test_capsnet_fr_has_sabours_size_for_haqs_76_people_and_strides_over_large_inputs():
    options = RECIPES["recognition-capsnet-paper"].options
    with torch.device("meta"):
        millions = {
            size: round(parameters(CapsNet((3, size, size), 76, **options)) / 1e6) for size in (30, 40, 128)
        }
    assert (millions[30], millions[40]) == (21, 50)
    assert millions[128] < 50  # 982 without a strided stem


def test_wide_resnet_16_4_has_the_published_size():
    assert round(parameters(wide_resnet((3, 32, 32), 10, head="classes")) / 1e6, 1) in (2.7, 2.8)


def test_simplecnn_has_the_papers_three_branches():
    with torch.device("meta"):
        convs = [
            layer for layer in SimpleCNN((1, 48, 48), 15).modules() if isinstance(layer, torch.nn.Conv2d)
        ]
    widths = {k: [conv.out_channels for conv in convs if conv.kernel_size == (k, k)] for k in (3, 5, 7)}
    assert {k: (len(own), own[0], own[-1]) for k, own in widths.items()} == {
        3: (10, 32, 176),
        5: (5, 32, 160),
        7: (4, 48, 192),
    }


@pytest.mark.parametrize("name", [name for name in RECIPES if RECIPES[name].goal == "keypoints"])
def test_every_keypoint_preset_gives_points(name):
    recipe = RECIPES[name]
    network = ARCHITECTURES[recipe.architecture]((1, recipe.size, recipe.size), 3, **recipe.options).eval()
    with torch.no_grad():
        assert network(torch.rand(1, 1, recipe.size, recipe.size)).shape == (1, 3, 2)


def test_vgg_face_weights_load_in_layer_order_whatever_their_names(tmp_path):
    with torch.device("meta"):
        network = FrozenBackbone((3, 32, 32), 1, backbone="vgg-face")
    network.to_empty(device="cpu")
    own = [layer for layer in network.backbone.modules() if isinstance(layer, torch.nn.Conv2d)]
    numbers = [0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28]  # "features.10" sorts before "features.2"
    given = {
        f"features.{number}.{part}": torch.full(getattr(layer, part).shape, number, dtype=torch.int8)
        for number, layer in zip(numbers, own, strict=True)
        for part in ("weight", "bias")
    }
    save_file(given | {"fc6.weight": torch.zeros(2, 2)}, tmp_path / "face.safetensors")
    network.load_vgg_face(tmp_path / "face.safetensors")
    assert [layer.bias[0].item() for layer in own] == numbers
    save_file({"fc6.weight": torch.zeros(2, 2)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="13 convolutions"):
        network.load_vgg_face(tmp_path / "other.safetensors")


def test_a_mirroring_capsnet_scores_a_face_and_its_mirror_image_alike():
    pixels = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    options = {"head": "lengths", "widths": [8], "maps": 1, "side": 8}
    plain, mirroring = (CapsNet((3, 16, 16), 4, mirror=on, **options).eval() for on in (False, True))
    mirroring.load_state_dict(plain.state_dict())
    assert not torch.allclose(plain(pixels), plain(pixels.flip(3)))
    torch.testing.assert_close(mirroring(pixels), (plain(pixels) + plain(pixels.flip(3))) / 2)


def test_local_contrast_keeps_a_faint_edge_beside_a_reflection():
    faint = torch.full((1, 1, 32, 32), 0.2)
    faint[..., 20, 4:28] = 0.17
    dazzled = faint.clone()
    dazzled[..., 3:7, 3:7] = 1

    def kept(layer):
        with_it, without = (
            layer(image)[0, 0, 19, 24] - layer(image)[0, 0, 20, 24] for image in (dazzled, faint)
        )
        return with_it / without

    assert kept(Standardise()) < 0.35 < 0.5 < kept(LocalContrast())
