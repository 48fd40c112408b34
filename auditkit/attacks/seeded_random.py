"""Random numbers that depend only on a sample's key, so no batch, order or device changes them."""

import math
import zlib
from collections.abc import Sequence

import torch
from torch import Tensor


def _mix(bits: Tensor) -> Tensor:
    """MurmurHash3's finaliser, in place, on int32. The masks undo the sign that a shift copies."""
    for shift, factor in ((16, -0x7A143595), (13, -0x3D4D51CB)):
        bits.bitwise_xor_((bits >> shift).bitwise_and_((1 << 32 - shift) - 1)).mul_(factor)
    return bits.bitwise_xor_((bits >> 16).bitwise_and_(0xFFFF))


def uniform(keys: Tensor, shape: Sequence[int], stream: str) -> Tensor:
    """N×shape values between -1 and 1, never either. Each `stream` gives other values for the same keys."""
    low, high = keys.int()[:, None], (keys >> 32).int()[:, None]
    seeds = _mix(_mix(low ^ (zlib.crc32(stream.encode()) >> 1)) + high)
    places = _mix(torch.arange(math.prod(shape), dtype=torch.int32, device=keys.device))
    bits = _mix(places + seeds).bitwise_right_shift_(9)
    return bits.float().add_(0.5).mul_(2**-22).reshape(len(keys), *shape)


def normal(keys: Tensor, shape: Sequence[int], stream: str) -> Tensor:
    """N×shape standard normal values."""
    return uniform(keys, shape, stream).erfinv_().mul_(math.sqrt(2))
