"""How each model is trained: the papers' recipes, and the slim ones behind the bundled weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from auditkit.core.errors import InputError, unknown

from .augmentation import Augmentation


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a model but its data and seed. Change one with `dataclasses.replace`.

    Parameters
    ----------
    goal : str
        "drowsiness", "keypoints", "identities" or "embedding".
    architecture, options
        The network's name, and the keyword arguments that build it.
    loss : str
        The name of the training loss.
    size : int
        The side of the square input, in pixels.
    color : str
        "gray" or "rgb".
    crop : str, optional
        "box", or the keypoint model that aligns the faces: a bundled name or a path.
    margin : float
        Around the aligned landmarks, as a share of their extent.
    points : str, optional
        The keypoint scheme; by default that of the first dataset.
    epochs, batch_size, learning_rate, weight_decay, schedule
        The optimiser's settings. The schedule is "cosine", "constant" or "exponential".
    augmentation : Augmentation
        Random changes to each batch.
    attack, budget
        The attack whose images are trained on, and its eps (GN's std); by default the attack's own.
    backbone_weights : str, optional
        The file behind the backbone "vgg-face".
    """

    goal: Literal["drowsiness", "keypoints", "identities", "embedding"]
    architecture: str
    options: Mapping[str, Any]
    loss: str
    size: int
    color: Literal["gray", "rgb"] = "gray"
    crop: str | None = None
    margin: float = 0.5
    points: str | None = None
    epochs: int = 100
    batch_size: int = 32
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    schedule: Literal["cosine", "constant", "exponential"] = "cosine"
    augmentation: Augmentation = field(default_factory=Augmentation)
    attack: str | None = None
    budget: float | None = None
    backbone_weights: str | None = None

    def __post_init__(self) -> None:
        for name, least in {"size": 16, "epochs": 1, "batch_size": 2, "learning_rate": 1e-9}.items():
            if not getattr(self, name) >= least:
                raise InputError(f"Found {name}={getattr(self, name)}; give at least {least}.")
        if self.budget is not None and self.attack is None:
            raise InputError("Found a budget but no attack; name the attack to train under.")

    def with_options(self, **options: Any) -> "Recipe":
        """The same recipe with some of the architecture's `options` changed."""
        return replace(self, options={**self.options, **options})


_ADAM: dict[str, Any] = {"learning_rate": 1e-3, "weight_decay": 0.0}
_NGXANDE = Recipe(
    "drowsiness",
    "transfer",
    {"backbone": "resnet50.a1_in1k"},
    "cross_entropy",
    150,
    "rgb",
    epochs=30,
    batch_size=32,
    augmentation=Augmentation(flip=True, zoom=(0.8, 1.2), shear=0.1),
    schedule="constant",
    **_ADAM,
)
_HOLLOSI = Recipe(
    "keypoints",
    "capsnet",
    {"head": "coordinates"},
    "smooth_l1",
    48,
    epochs=50,
    batch_size=16,
    schedule="exponential",
    **_ADAM,
)
_HAQ = Recipe(
    "identities",
    "capsnet",
    {"head": "lengths", "standardise": True},
    "margin",
    40,
    "rgb",
    "landmarks5-cnn",
    batch_size=128,
    schedule="constant",
    **_ADAM,
)

_FACES = Augmentation(
    flip=True, rotation=15, zoom=(0.85, 1.2), shear=0.08, shift=0.07, light=0.4, blur=0.015, noise=0.03
)
_EYES = replace(
    _FACES,
    zoom=(0.75, 1.4),
    shear=0.1,
    shift=0.1,
    light=0.5,
    blur=0.025,
    noise=0.02,
    glare=0.3,
    spectacles=0.3,
)
_ALIGNED = replace(_FACES, rotation=7, zoom=(0.9, 1.12), shear=0.04, shift=0.05, blur=0.01, occlusion=0.3)
_TRUNK = {"widths": [32, 48, 96], "blocks": 1, "side": 24}
_KEYPOINTS = Recipe(
    "keypoints",
    "capsnet",
    {"head": "coordinates", "maps": 16, **_TRUNK},
    "distance",
    48,
    epochs=50,
    augmentation=replace(_FACES, rotation=12, zoom=(0.88, 1.12), shear=0.06, shift=0.05, blur=0.01),
)
_DROWSINESS = Recipe(
    "drowsiness",
    "wideresnet",
    {"head": "classes", "dropout": 0.2, **_TRUNK, "side": 32},
    "smoothed_cross_entropy",
    64,
    epochs=50,
    augmentation=replace(_FACES, blur=0.01),
)
_RECOGNITION = Recipe(
    "identities",
    "capsnet",
    {"head": "lengths", "widths": [32, 64, 128], "side": 32, "maps": 16, "dropout": 0.1, "mirror": True},
    "ranked_margin",
    64,
    "rgb",
    "landmarks5-cnn",
    margin=0.65,
    epochs=120,
    learning_rate=1e-3,  # at three times this, the capsules can collapse and learn nothing
    augmentation=_ALIGNED,
)

RECIPES = {
    "eyes-cnn": replace(
        _DROWSINESS.with_options(widths=[32, 64, 96], side=16, local=True),
        size=32,
        epochs=36,
        batch_size=64,
        augmentation=_EYES,
    ),
    "drowsiness-cnn": _DROWSINESS,
    "drowsiness-resnet": replace(
        _DROWSINESS,
        architecture="transfer",
        options={"backbone": "resnet18.a1_in1k", "stage": 2, "neck": 128},
        size=128,
        color="rgb",
        epochs=15,
    ),
    "drowsiness-resnet-paper": _NGXANDE,
    "drowsiness-vgg-paper": _NGXANDE.with_options(backbone="vgg16.tv_in1k"),
    "drowsiness-vggface-paper": _NGXANDE.with_options(backbone="vgg-face"),
    "keypoints-capsnet": _KEYPOINTS,
    "keypoints-capsnet-uniform": _KEYPOINTS.with_options(routing="uniform"),
    "keypoints-wideresnet": replace(
        _KEYPOINTS, architecture="wideresnet", options={"head": "heatmaps", **_TRUNK, "blocks": 2}, epochs=100
    ),
    "keypoints-simplecnn": replace(_KEYPOINTS, architecture="simplecnn", options={"width": 0.3, "side": 24}),
    "keypoints-capsnet-paper": _HOLLOSI.with_options(standardise=True),
    "keypoints-capsnet-uniform-paper": _HOLLOSI.with_options(standardise=True, routing="uniform"),
    "keypoints-wideresnet-paper": replace(_HOLLOSI, architecture="wideresnet"),
    "keypoints-simplecnn-paper": replace(_HOLLOSI, architecture="simplecnn", options={}),
    "landmarks5-cnn": replace(
        _KEYPOINTS,
        architecture="wideresnet",
        options={"head": "heatmaps", "widths": [24, 48, 96], "side": 32},
        size=96,
        points="celeba5",
        epochs=25,
        augmentation=replace(_FACES, rotation=30, zoom=(0.6, 1.6), shift=0.12, light=0.6, occlusion=0.3),
    ),
    "recognition-capsnet": _RECOGNITION,
    "recognition-capsnet-paper": _HAQ,
    "recognition-cnn": replace(
        _RECOGNITION,
        goal="embedding",
        architecture="wideresnet",
        options={"head": "embedding", "widths": [32, 48, 96, 160], "blocks": 1, "side": 32, "dropout": 0.3},
        loss="cosface",
        epochs=20,
        batch_size=64,
        learning_rate=3e-3,
    ),
}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    return RECIPES[name]
