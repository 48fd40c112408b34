"""Small networks of many architectures, and their exports, for benchmarks/exported.py.

Each is a torch module that takes N×3×H×W or N×1×H×W pixels in [0, 1]. Those with a TFLite export are Keras models,
which run on torch here and on TensorFlow in the process that converts them.
"""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import auditkit as ak
import auditkit_models

SIDE = 32
STEPS = 150  # of training, in batches of 32


@dataclass(frozen=True)
class Case:
    model: Any  # a torch module, or a Keras model
    task: ak.Task
    test: ak.Dataset
    calibration: np.ndarray  # training images, N×H×W×C in [0, 1]

    def auditor(self, model: Any = None) -> ak.Auditor:
        color = "gray" if self.calibration.shape[3] == 1 else "rgb"
        return ak.Auditor(self.model if model is None else model, self.task, color=color)


def _timm(name: str, **options: Any) -> Callable[[], nn.Module]:
    def build() -> nn.Module:
        import timm

        return timm.create_model(name, in_chans=1, num_classes=2, **options)

    return build


class Rows(nn.Module):
    """An LSTM over the rows of a feature map."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 8, 4, 4), nn.BatchNorm2d(8), nn.ReLU())
        self.rows, self.head = nn.LSTM(2 * SIDE, 32, batch_first=True), nn.Linear(32, 2)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.head(self.rows(self.features(pixels).transpose(1, 2).flatten(2))[0].mean(dim=1))


def _keras(name: str) -> Callable[[], Any]:
    def build() -> Any:
        os.environ["KERAS_BACKEND"] = "torch"
        import keras
        from keras import layers

        def unit(x: Any, width: int, stride: int = 1, activation: Any = "relu", size: int = 3) -> Any:
            x = layers.Conv2D(width, size, stride, "same", use_bias=False)(x)
            return layers.Activation(activation)(layers.BatchNormalization(momentum=0.9)(x))

        def inverted(x: Any, width: int, activation: str, gate: str) -> Any:
            x = layers.DepthwiseConv2D(3, 2, "same", use_bias=False)(unit(x, 3 * width, 1, activation, 1))
            x = layers.Activation(activation)(layers.BatchNormalization(momentum=0.9)(x))
            squeezed = layers.Conv2D(width, 1, activation="relu")(
                layers.GlobalAveragePooling2D(keepdims=True)(x)
            )
            return unit(x * layers.Conv2D(3 * width, 1, activation=gate)(squeezed), width, 1, None, 1)

        def residual(x: Any, width: int) -> Any:
            x = unit(x, width, 2)
            return layers.ReLU()(x + unit(x, width, 1, None))

        block = {
            "cnn": lambda x, width: layers.MaxPooling2D()(unit(x, width)),
            "resnet": residual,
            "mobilenetv3": lambda x, width: inverted(x, width, "hard_swish", "hard_sigmoid"),
            "efficientnet": lambda x, width: inverted(x, width, "swish", "sigmoid"),
        }[name]
        keras.utils.set_random_seed(0)
        images = keras.Input((SIDE, SIDE, 1))
        x = unit(images, 8)
        for width in (16, 24, 32):
            x = block(x, width)
        return keras.Model(images, layers.Dense(2, activation="softmax")(layers.Flatten()(x)))

    return build


TRAINED_HERE = {
    "mobilenetv3": _timm("mobilenetv3_small_050"),
    "efficientnet": _timm("test_efficientnet"),
    "resnet": _timm("resnet10t", channels=(16, 24, 32, 48), stem_width=8),
    "vit": _timm("vit_tiny_patch16_224", img_size=SIDE, patch_size=8, embed_dim=48, depth=2),
    "lstm": Rows,
} | {f"keras-{name}": _keras(name) for name in ("cnn", "resnet", "mobilenetv3", "efficientnet")}
BUNDLED = {"eyes-cnn": "cew_eyes", "keypoints-simplecnn": "muct15", "keypoints-capsnet": "muct15"}


def _prepared(data: ak.Dataset, preprocessing: Any, count: int | None) -> ak.Dataset:
    """Some samples at the network's own size."""
    data = data.select(np.random.default_rng(0).permutation(len(data))[:count])
    images = data.read()
    [seen] = preprocessing(images, data.attributes)
    scale = seen.pixels.shape[3] / images[0].shape[1]
    targets = (data.targets + 0.5) * scale - 0.5 if data.targets.ndim > 1 else data.targets
    return ak.Dataset(
        seen.pixels.permute(0, 2, 3, 1).numpy(), targets, subjects=data.subjects, points=data.points
    )


def case(name: str, samples: int, cache: Path) -> Case:
    """A bundled model, or a network that learns from cew_eyes, with samples that it has not seen."""
    root = Path(os.environ["AUDITKIT_DATA"])
    if name in BUNDLED:
        model, data = auditkit_models.load(name), ak.load_dataset(root / BUNDLED[name])
        held = _prepared(model.held_out(data), model.preprocessing(), samples + 64)
        calibration = np.stack(held.read(np.arange(samples, len(held)))) / np.float32(255)
        return Case(model.network, model.task, held.select(np.arange(samples)), calibration)
    train, test = ak.load_dataset(root / "cew_eyes").split(0.25)
    preprocessing = ak.models.Preprocessing((SIDE, SIDE), "gray")
    train, test = _prepared(train, preprocessing, None), _prepared(test, preprocessing, samples)
    images, is_keras = np.stack(train.read()) / np.float32(255), name.startswith("keras-")
    torch.manual_seed(0)
    network, weights = (
        TRAINED_HERE[name](),
        cache / f"{name}.weights.h5" if is_keras else cache / f"{name}.pt",
    )
    if not weights.exists():
        _train(network, images, train.targets, is_keras)
        network.save_weights(weights) if is_keras else torch.save(network.state_dict(), weights)
    network.load_weights(weights) if is_keras else network.load_state_dict(torch.load(weights))
    task = ak.Drowsiness(output="probabilities" if is_keras else "logits")
    return Case(network.eval(), task, test, images[:64])


def _train(network: Any, images: np.ndarray, targets: np.ndarray, is_keras: bool) -> None:
    pixels, labels = torch.tensor(images), torch.tensor(targets).long()
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=STEPS)
    for rows in torch.randint(len(pixels), (STEPS, 32)):
        batch = pixels[rows]
        logits = network(batch, training=True).log() if is_keras else network(batch.permute(0, 3, 1, 2))
        optimiser.zero_grad()
        functional.cross_entropy(logits, labels[rows]).backward()
        optimiser.step()
        schedule.step()


def to_onnx(case: Case, path: Path, batch: int | None, traced: bool) -> None:
    """With `batch` fixed unless it is None, by torch's own exporter or, as most published files were, `traced`."""
    example = torch.tensor(case.calibration[: batch or 2]).permute(0, 3, 1, 2)
    free = {"dynamic_axes": {"images": {0: "batch"}}} if traced else {"dynamic_shapes": [{0: "batch"}]}
    options = {"input_names": ["images"], "dynamo": not traced, "external_data": False, "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(case.model, (example,), path, **options, **{} if batch else free)


def to_int8_onnx(case: Case, source: Path, path: Path) -> None:
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):
        rest = iter(case.calibration.transpose(0, 3, 1, 2)[:, None])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(({"images": image} for image in self.rest), None)

    quantization.quantize_static(source, path, Images(), per_channel=True)


def to_tflite(case: Case, path: Path, int8_path: Path) -> None:
    """A float file and a full-integer one, from a process in which Keras runs on TensorFlow."""
    case.model.save(saved := path.with_suffix(".keras"))
    np.save(images := path.with_suffix(".npy"), case.calibration)
    command = [sys.executable, "-c", CONVERT, saved, images, path, int8_path]
    subprocess.run(command, env=os.environ | {"KERAS_BACKEND": "tensorflow"}, check=True, capture_output=True)


CONVERT = """
import sys, pathlib, keras, numpy as np, tensorflow as tf
saved, images, path, int8_path = sys.argv[1:]
converter = tf.lite.TFLiteConverter.from_keras_model(keras.saving.load_model(saved))
pathlib.Path(path).write_bytes(converter.convert())
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([image[None]] for image in np.load(images))
converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
converter.inference_input_type = converter.inference_output_type = tf.int8
pathlib.Path(int8_path).write_bytes(converter.convert())
"""
