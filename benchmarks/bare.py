"""The least that any audit must do: decode the files and run the network."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.io import decode_image


@torch.inference_mode()
def bare_loop(net: nn.Module, table: Path, side: int, color: str = "rgb", batch_size: int = 32) -> Tensor:
    """Decoding in a thread ahead of a channels-last network, with no gradient bookkeeping."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = net.to(device, memory_format=torch.channels_last)
    names = [str(table.parent / name) for name in pd.read_csv(table, usecols=["path"])["path"]]
    batch_size *= 1 if device == "cpu" else 16

    def decoded(start: int) -> Tensor:
        pixels = torch.stack(
            [decode_image(name, color.upper()) for name in names[start : start + batch_size]]
        )
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        return functional.interpolate(pixels, (side, side), mode="bilinear", antialias=True)

    outputs = []
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(decoded, 0)
        for start in range(batch_size, len(names) + batch_size, batch_size):
            pixels = coming.result()
            coming = pool.submit(decoded, start) if start < len(names) else coming
            outputs.append(net(pixels.to(device) / 255).cpu())
    return torch.cat(outputs)
