"""How attacks cut up their work, which differs between a CPU and a GPU."""

import math
from dataclasses import dataclass

from torch import Tensor

LARGE_IMAGE = 128 * 128  # pixels, from which a step keeps a GPU busy for much longer than a wait takes
THREAD_PIXELS = 2**15  # in a block, under which a step is too short to share with a second thread


@dataclass(frozen=True)
class Pace:
    """It follows from the device and the size of one image, so no batch size, order or core count changes it."""

    block_values: int  # in one working tensor: within a processor's cache, or enough to fill a GPU's batches
    fewest_blocks: int = 1  # so that threads have work to share
    # Try all of a sample's budgets in one batch, and read verdicts once in a run, as a GPU has to stop for that.
    stacked: bool = False

    def drops_samples_at(self, step: int, steps: int) -> bool:
        return not self.stacked or step == steps // 5

    def block_size(self, pixels: Tensor, batch_size: int) -> int:
        """Samples in each of some nearly equal blocks of N×C×H×W `pixels`."""
        most = max(self.block_values // pixels.shape[1:].numel(), batch_size)
        worth_a_thread = len(pixels) * pixels.shape[2:].numel() // THREAD_PIXELS
        blocks = max(math.ceil(len(pixels) / most), min(self.fewest_blocks, worth_a_thread), 1)
        return max(math.ceil(len(pixels) / blocks), 1)


CPU = Pace(2**20, fewest_blocks=2)
GPU = Pace(2**23, stacked=True)
GPU_LARGE_IMAGES = Pace(2**25)


def pace(images: Tensor) -> Pace:
    """The pace for N×C×H×W `images`, on their device."""
    if images.is_cpu:
        return CPU
    return GPU if images.shape[2:].numel() < LARGE_IMAGE else GPU_LARGE_IMAGES
