"""The shoulders, the head, its hair, and the soft shading of the skin."""

import numpy as np

from auditkit.synthetic.features import NOSE_LIFT
from auditkit.synthetic.population import HAIR_STYLES, Moments, People
from auditkit.synthetic.shapes import WHITE, Shape, curve, join, mirror, mix, oval, stroke, symmetric

_SHADOW = np.array([0.7, 0.58, 0.56])

# For each style: half of the hair's outer edge, from the crown down to where it ends behind the head,
# and the hairline across the forehead, whose fifth point is the parting.
_HAIR = {
    "short": (
        [0.25 - 1.5j, 0.74 - 1.33j, 1.05 - 0.88j, 1.08 - 0.3j, 0.98 + 0.1j, 0.6 + 0.2j],
        [-0.97 + 0.1j, -0.86 - 0.35j, -0.72 - 0.8j, -0.1 - 0.84j,
         0.55 - 0.9j, 0.78 - 0.72j, 0.87 - 0.35j, 0.97 + 0.1j],
    ),
    "swept": (
        [0.28 - 1.56j, 0.8 - 1.38j, 1.12 - 0.9j, 1.15 - 0.3j, 1.02 + 0.25j, 0.6 + 0.5j],
        [-0.98 + 0.05j, -0.85 - 0.42j, -0.4 - 0.58j, 0.1 - 0.74j,
         0.48 - 0.98j, 0.72 - 0.7j, 0.88 - 0.38j, 0.98 + 0.05j],
    ),
    "long": (
        [0.26 - 1.48j, 0.8 - 1.26j, 1.16 - 0.6j, 1.28 + 0.6j, 1.36 + 1.75j, 0.6 + 2.1j],
        [-1.02 + 0.5j, -0.88 - 0.2j, -0.58 - 0.6j, -0.15 - 0.82j,
         0.14 - 1.02j, 0.48 - 0.74j, 0.86 - 0.26j, 1.02 + 0.5j],
    ),
    "bob": (
        [0.26 - 1.48j, 0.82 - 1.26j, 1.18 - 0.6j, 1.3 + 0.4j, 1.14 + 1.12j, 0.5 + 1.22j],
        [-1 + 0.55j, -0.88 - 0.2j, -0.66 - 0.52j, -0.1 - 0.6j,
         0.35 - 0.7j, 0.68 - 0.54j, 0.88 - 0.2j, 1 + 0.55j],
    ),
    "curly": (
        [0.32 - 1.66j, 0.96 - 1.42j, 1.4 - 0.82j, 1.48 - 0.1j, 1.22 + 0.55j, 0.6 + 0.8j],
        [-0.99, -0.86 - 0.42j, -0.6 - 0.74j, -0.2 - 0.86j,
         0.2 - 0.86j, 0.6 - 0.74j, 0.86 - 0.42j, 0.99],
    ),
    "bun": (
        [0.24 - 1.38j, 0.72 - 1.2j, 1.03 - 0.76j, 1.08 - 0.25j, 0.98 + 0.15j, 0.6 + 0.3j],
        [-0.99, -0.87 - 0.36j, -0.62 - 0.68j, -0.28 - 0.86j,
         0.02 - 0.96j, 0.5 - 0.76j, 0.86 - 0.38j, 0.99],
    ),
    "cropped": (
        [0.24 - 1.36j, 0.7 - 1.19j, 0.99 - 0.78j, 1.03 - 0.3j, 0.98 + 0.05j, 0.6 + 0.2j],
        [-0.98 + 0.05j, -0.88 - 0.4j, -0.72 - 0.82j, -0.25 - 0.92j,
         0.25 - 0.92j, 0.72 - 0.82j, 0.88 - 0.4j, 0.98 + 0.05j],
    ),
}  # fmt: skip


def face(who: People) -> Shape:
    side = join(0.25 - 1.24j, 0.75 - 1j, 0.97 - 0.45j, 0.97 + 0.25j, who.jaw + 0.66j * who.chin)
    half = join(side, 0.48 * who.jaw + 0.93j * who.chin)
    outline = curve(half, 1j * who.chin, mirror(half)[:, ::-1], steps=3)
    return Shape(_widen(outline, who), who.skin)


def shading(who: People, now: Moments) -> list[Shape]:
    """Patches on the skin, to be blurred together over a ground of shadow."""
    dark, light = who.skin * _SHADOW, mix(who.skin * 1.12, WHITE, 0.12)
    tip = 1j * who.nose_y
    away = np.where(now.light_from > 0, -1, 1)
    flank = join(0.08 * away - 0.08j, tip + away * (who.nose_width + 0.02) + 0.03j, tip + 0.07 * away)
    shapes = [
        Shape(face(who).outline * 1.2, mix(who.skin, dark, 0.55)),
        Shape(face(who).outline * 0.89 + 0.08 * now.light_from, who.skin),
        Shape(oval(-0.55j, 0.45, 0.17), light, 0.45),
        Shape(stroke(_hair(who)[1] + 0.04j, 0.16), dark, 0.6),
        Shape(flank, dark, 0.5, np.array([0, 0.04, NOSE_LIFT])),
        Shape(oval(tip + 0.1j, who.nose_width, 0.045), dark, 0.55, 0.1),
        Shape(
            stroke(join(0, tip / 2, tip, tip + 0.04j), 0.09),
            light,
            0.8,
            NOSE_LIFT * np.array([0, 0.5, 1, 1, 1, 1, 0.5, 0]),
        ),
        Shape(oval(1j * (who.mouth_y + 0.21), 0.16, 0.04), dark, 0.4),
    ]
    for side in (1, -1):
        shapes += [
            Shape(oval(side * (who.eye_x - 0.02) - 0.07j, 0.27, 0.15), dark, 0.3),
            Shape(oval(side * 0.56 + 0.44j, 0.22, 0.16), who.skin * (1.03, 0.8, 0.8), 0.4),
            Shape(oval(side * 0.5 + 0.26j, 0.17, 0.06), light, 0.4),
        ]
    return shapes


def body(who: People) -> list[Shape]:
    """Shoulders and neck, which stay put when the head turns."""
    neck = 0.56 * who.jaw
    shoulders = curve(symmetric(join(-2 + 2.7j, -1.6 + 1.95j, -0.85 + 1.66j, -neck + 1.48j)))
    throat = curve(symmetric(join(-neck + 0.6j, -neck + 1.3j, -neck - 0.1 + 1.62j, -0.25 + 1.92j)))
    return [
        Shape(shoulders, who.clothes),
        Shape(stroke(throat[:, 7:-7], 0.2, taper=0.1), who.clothes * 0.8),
        Shape(throat, mix(who.skin, who.skin * _SHADOW, 0.35)),
        Shape(
            curve(symmetric(join(-neck + 0.6j, -neck + 1.2j, -0.2 + 1j * (who.chin + 0.16)))),
            who.skin * _SHADOW,
            0.65,
        ),
    ]


def hair_behind(who: People) -> list[Shape]:
    edge, _ = _hair(who)
    return [
        Shape(oval(-1.46j, 0.42, 0.32, 20), who.hair * 0.85, who.style == HAIR_STYLES.index("bun")),
        Shape(edge, who.hair),
        Shape(0.76 * edge.real + 0.96j * edge.imag, who.hair * 0.68),
    ]


def ears(who: People) -> list[Shape]:
    shown = ~np.isin(who.style, [HAIR_STYLES.index("long"), HAIR_STYLES.index("bob")])
    shapes = []
    for x in (who.width, -who.width):
        shapes += [
            Shape(oval(x + 0.2j, 0.13, 0.23), mix(who.skin, who.skin * _SHADOW, 0.3), shown),
            Shape(oval(1.02 * x + 0.19j, 0.055, 0.13, 10), who.skin * _SHADOW, 0.7 * shown),
            Shape(oval(1.03 * x + 0.46j, 0.05, 0.05, 10), np.array([236.0, 196, 104]), shown & who.earrings),
        ]
    return shapes


def beard(who: People) -> Shape:
    jaw = face(who).outline[:, 9:-9] * 1.012
    lip = 1j * who.mouth_y
    cheek = join(-0.9 * who.width + 0.25j, -0.66 + lip - 0.14j, -0.4 + lip - 0.12j, -0.15 + lip - 0.19j)
    return Shape(join(jaw, curve(symmetric(cheek), steps=3)), who.hair * 0.9, who.beard)


def hair_in_front(who: People) -> list[Shape]:
    edge, hairline = _hair(who)
    # The part of the edge above the ears, with as many points as the hairline.
    crown = edge[:, np.linspace(10, edge.shape[1] - 11, hairline.shape[1]).round().astype(int)]
    sheen = mix(who.hair * 1.35, WHITE, 0.1)
    shapes = [Shape(join(edge[:, 10:-10], hairline[:, ::-1]), who.hair)]
    for share, start, stop, width in (
        (0.3, 4, 15, 0.05),
        (0.55, 6, 17, 0.13),
        (0.78, 7, 14, 0.04),
        (0.45, 18, 25, 0.08),
    ):
        shapes.append(Shape(stroke(mix(hairline, crown, share)[:, start:stop], width, 1), sheen, 0.3))
    return shapes


def _hair(who: People) -> tuple[np.ndarray, np.ndarray]:
    """The hair's outer edge and the hairline, both from the side away from the parting."""
    halves, lines = (np.array([_HAIR[name][part] for name in HAIR_STYLES]) for part in (0, 1))
    edges, lines = curve(symmetric(mirror(halves)[:, ::-1]), steps=5), curve(lines)
    curly = HAIR_STYLES.index("curly")
    edges[curly] *= 1 + 0.04 * np.abs(np.sin(np.arange(edges.shape[1]) * np.pi / 3))
    edge, line = (_widen(table[who.style[:, 0]], who, who.parting) for table in (edges, lines))
    return edge, line


def _widen(points: np.ndarray, who: People, flip: np.ndarray | float = 1) -> np.ndarray:
    return points.real * who.width * flip + 1j * points.imag
