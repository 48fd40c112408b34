"""What a YOLO export leaves to be found out: that it is one, and its boxes before non-maximum suppression."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from auditkit.models.network import Network
from auditkit.models.yolo import CANDIDATES

STRIDES = (8, 16, 32)  # of a detector's three grids, in pixels


def with_inferred_metadata(network: Network) -> Network:
    """A detector whose metadata a converter has dropped is known by its output: a box for each cell of its grids.

    Its classes get their positions as names. One that also gives landmarks or masks is left as it is.
    """
    size = network.size
    if "names" in network.metadata or size is None or network.channels != 3 or network.takes_clips:
        return network
    if network.raw or any(length % STRIDES[-1] for length in size):
        return network
    shape = (*size, 3) if network.layout == "nhwc" else (3, *size)
    output, *others = network.forward(torch.full((network.batch or 1, *shape), 0.5)).values()
    if others or getattr(output, "ndim", 0) != 3:
        return network
    cells = sum(size[0] * size[1] // stride**2 for stride in STRIDES)
    v5 = output.shape[1] == 3 * cells  # three anchors in each cell
    rows = output if v5 else output.swapaxes(1, 2)
    scores, classes = rows[..., 4:], rows.shape[2] - 4 - v5
    # A grey image shows no object, so its scores are low, where coordinates in fractions would not be.
    if not (v5 or rows.shape[1] == cells) or classes < 1 or scores.min() < 0 or scores.max() > 1:
        return network
    if np.median(scores[..., :1] if v5 else scores, axis=1).max() > 0.25:
        return network
    facts = {"names": str(list(range(classes))), "stride": str(STRIDES[-1])} | (
        {} if v5 else {"task": "detect"}
    )
    return replace(network, metadata={**network.metadata, **facts})


def with_candidates(model: Any) -> bool:
    """Give an Ultralytics ONNX detector with `nms=True` a further output: its boxes before the suppression.

    Suppression never removes the best box, so the decision is the same. But it removes the other class's boxes,
    which an attack has to raise. The confidence that the export asks of a box goes into the metadata.
    Returns whether the model was changed.
    """
    from onnx import helper, numpy_helper

    facts, nodes = {each.key: each.value for each in model.metadata_props}, model.graph.node
    if facts.get("task") != "detect" or not any(node.op_type == "NonMaxSuppression" for node in nodes):
        return False
    sources = {name: node for node in nodes for name in node.output}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}
    # The export transposes the boxes, takes each one's best score, and compares that with its threshold.
    comparison = node = next((each for each in nodes if each.op_type == "Greater"), None)
    while node is not None and node.op_type != "Transpose":
        node = sources.get(node.input[0]) if node.input else None
    if node is None or comparison is None or comparison.input[1] not in constants:
        return False
    nodes.append(helper.make_node("Identity", node.input, [CANDIDATES]))
    model.graph.output.append(helper.make_empty_tensor_value_info(CANDIDATES))
    threshold = numpy_helper.to_array(constants[comparison.input[1]]).item()
    helper.set_model_props(model, facts | {CANDIDATES: str(threshold)})
    return True
