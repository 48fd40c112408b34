"""Who is drawn and in what conditions: every random choice behind a set of faces."""

from dataclasses import dataclass

import numpy as np

SKIN_TONES = ("light", "medium", "dark")
LIGHTING = ("bright", "side", "dim")
HAIR_STYLES = ("short", "swept", "long", "bob", "curly", "bun", "cropped")

# Each named tone is a third of this ramp.
_SKIN = [(252, 220, 198), (240, 196, 164), (222, 170, 128), (192, 134, 92), (158, 106, 70), (126, 82, 56),
         (100, 66, 48)]  # fmt: skip
# Darkest first, so that a skin tone can limit the choice.
_HAIR = [(30, 25, 28), (48, 34, 30), (78, 50, 36), (118, 76, 46), (158, 76, 40), (208, 166, 98)]
_IRIS = [(58, 36, 26), (92, 58, 34), (122, 92, 48), (78, 116, 84), (76, 122, 166)]
_CLOTHES = [(44, 82, 130), (36, 122, 120), (190, 84, 66), (222, 168, 66), (104, 80, 140), (62, 70, 84),
            (92, 128, 78), (228, 226, 220), (150, 54, 84)]  # fmt: skip
_FRAMES = [(32, 32, 40), (96, 52, 36), (44, 62, 110), (140, 44, 52), (186, 150, 84)]
_BACKDROPS = [(190, 212, 228), (200, 220, 206), (232, 218, 198), (214, 206, 228), (228, 204, 200),
              (204, 210, 216)]  # fmt: skip


@dataclass(frozen=True)
class Population:
    """Who is drawn, and in what light.

    Parameters
    ----------
    name : str
        Begins each subject's id, and joins the seed.
    skin_tones : three floats
        The shares of light, medium and dark skin.
    glasses : float
        The share of people in glasses.
    lighting : three floats
        The shares of bright, side and dim light.
    yaw : float
        The greatest turn of the head, in degrees, up to 35.
    """

    name: str
    skin_tones: tuple[float, float, float]
    glasses: float
    lighting: tuple[float, float, float]
    yaw: float


BROAD = Population("broad", (1 / 3, 1 / 3, 1 / 3), glasses=0.35, lighting=(0.5, 0.25, 0.25), yaw=32)
SKEWED = Population("skewed", (0.85, 0.15, 0.0), glasses=0.05, lighting=(0.9, 0.1, 0.0), yaw=12)


class People:
    """What stays the same in all of a person's frames, repeated for each frame.

    Values are N×1 and colours N×3. Lengths are in head units: the origin lies between the eyes, y runs
    down, and a typical face is 2 wide.
    """

    def __init__(self, count: int, frames: int, population: Population, rng: np.random.Generator) -> None:
        def each(values: np.ndarray) -> np.ndarray:
            return np.repeat(values.reshape(count, -1), frames, axis=0)

        def between(low: float, high: float) -> np.ndarray:
            return each(rng.uniform(low, high, count))

        def colour(palette: list[tuple[int, int, int]], reach: np.ndarray | float = 1.0) -> np.ndarray:
            return np.array(palette, float)[(between(0, len(palette)) * reach).astype(int)[:, 0]]

        self.tone = each(_deal(population.skin_tones, count, rng))
        depth = (self.tone + between(0, 1)) / 3
        ramp = np.linspace(0, 1, len(_SKIN))
        self.skin = np.hstack([np.interp(depth, ramp, channel) for channel in zip(*_SKIN, strict=True)])
        self.skin[:, 1:] *= between(0.98, 1.02)
        self.hair = colour(_HAIR, np.clip(1.2 - 1.3 * depth, 0.33, 1))
        self.hair[between(0, 1)[:, 0] < 0.1] = 176, 174, 176
        self.iris = colour(_IRIS, np.clip(1.2 - 1.3 * depth, 0.4, 1))
        self.clothes, self.rims = colour(_CLOTHES), colour(_FRAMES)
        self.glasses = each(_deal((1 - population.glasses, population.glasses), count, rng))
        self.squareness = between(0.55, 1)
        self.style = between(0, len(HAIR_STYLES)).astype(int)
        self.parting = np.sign(between(-1, 1))
        short = np.isin(self.style, [HAIR_STYLES.index(name) for name in ("short", "swept", "cropped")])
        self.beard = short * (between(0, 1) < 0.45) * between(0.3, 0.95)
        self.earrings = ~short & (between(0, 1) < 0.5)
        self.lip_tint = between(0.2, 0.4) + ~short * between(0, 0.3)
        self.width, self.chin = between(0.92, 1.04), between(1.26, 1.42)
        self.jaw = between(0.68, 0.8) + 0.07 * short
        self.eye_x, self.eye_width = between(0.4, 0.46) * self.width, between(0.19, 0.225)
        self.eye_height, self.eye_slant = between(0.18, 0.225), between(-0.005, 0.025)
        self.brow_y, self.brow_arch = between(-0.36, -0.29), between(0.03, 0.08)
        self.brow_weight = between(0.045, 0.075) + 0.025 * short
        self.nose_y, self.nose_width = between(0.33, 0.37) * self.chin, between(0.15, 0.22)
        self.mouth_y, self.mouth_width = between(0.6, 0.63) * self.chin, between(0.27, 0.35)
        self.lips = between(0.075, 0.115)


class Moments:
    """What changes from frame to frame, as N×1 values. Half of each person's frames are drowsy."""

    def __init__(self, count: int, frames: int, population: Population, rng: np.random.Generator) -> None:
        total = count * frames

        def between(low: float, high: float) -> np.ndarray:
            return rng.uniform(low, high, (total, 1))

        self.drowsy = rng.permuted(np.arange(total).reshape(count, frames) % 2, axis=1).reshape(total, 1)
        self.eye_opening = np.where(self.drowsy, between(-0.15, 0.28).clip(0), between(0.62, 1))
        self.gaze = between(-0.04, 0.04)
        self.smile = between(0, 1) * np.where(self.drowsy, 0.6, 1)
        self.mouth_opening = between(-1.5, 1).clip(0)
        self.yaw = between(-1, 1) * population.yaw
        self.pitch, self.roll = between(-0.3, 0.3) * population.yaw, between(-0.3, 0.3) * population.yaw
        self.zoom = between(0.95, 1.05)
        self.offset = between(-0.08, 0.08) + 1j * between(-0.06, 0.06)
        self.lighting = _deal(population.lighting, total, rng)[:, None]
        side, dim = (self.lighting == LIGHTING.index(name) for name in ("side", "dim"))
        self.exposure = np.where(dim, between(0.48, 0.66), between(0.94, 1.04))
        self.light_from = np.sign(between(-1, 1)) * np.where(side, between(0.65, 1), between(0, 0.2))
        self.warmth = between(-0.025, 0.025) - 0.06 * dim
        self.backdrop = np.array(_BACKDROPS, float)[rng.integers(len(_BACKDROPS), size=total)]


def _deal(shares: tuple[float, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    """Shuffled group numbers in the given shares, so that even a small set holds each group."""
    places = (np.arange(count) + rng.random()) / count
    return rng.permutation(np.searchsorted(np.cumsum(shares) / sum(shares), places))
