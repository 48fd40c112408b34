"""A report's pictures, ready for a browser."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from auditkit.report import Report
from auditkit.views.cells import cells_of, layouts
from auditkit.views.queries import cached, part, positions
from auditkit.views.view import UNPERTURBED, View, condition_key

MOSAIC = 864  # pixels along a side, at most
INSET = 0.15  # of a cell, on each side of its face, where the colour shows


@cached
def stored(report: Report, model: str, dataset: str, kind: str) -> dict[tuple[str, Any], bytes]:
    """Pictures of one kind, by their condition and their row or, for several samples, their key."""
    rows = part(report, "pictures", model, dataset)
    rows = rows.loc[rows["kind"] == kind, ["condition", "level", "row", "key", "image"]]
    return {
        (condition_key(condition, level), row if row >= 0 else key): image
        for condition, level, row, key, image in rows.itertuples(index=False)
    }


def blurred(report: Report, view: View) -> bool:
    return report.audits[view.model].settings.faces == "blur"


def blend_note(report: Report, view: View) -> str:
    """What a reader must know before taking a picture for its sample."""
    note = " For privacy, each picture is a blend of people who look alike, not the sample itself."
    return note if blurred(report, view) and not view.originals else ""


def _uri(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "webp" if image.startswith(b"RIFF") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _encoded(image: Image.Image) -> str:
    image.save(file := io.BytesIO(), "WEBP", quality=80, method=0)
    return _uri(file.getvalue())


def _opened(image: bytes, side: int) -> Image.Image:
    return (
        Image.open(io.BytesIO(image), formats=["PNG", "JPEG"])
        .convert("RGB")
        .resize((side, side), Image.Resampling.BICUBIC)
    )


def picture(report: Report, view: View, kind: str, name: int | str, condition: str = UNPERTURBED) -> str:
    """The address of a picture, or nothing if the report has none."""
    if kind == "face" and view.originals:
        return f"original/{positions(report, **view.where)[int(name)]}"
    image = stored(report, **view.where, kind=kind).get((condition, name))
    if image and kind == "saliency":
        heat = ImageOps.colorize(
            _opened(image, 96).convert("L"), "#120a2e", "#fff3b0", "#d8433b", midpoint=110
        )
        return _encoded(heat)
    return _uri(image) if image else ""


@cached
def mosaic(report: Report, number: int) -> str:
    """A layout's faces as one picture, clear between them: each cell's mean face, or else one of its own."""
    model, dataset, layout = list(layouts(report))[number]
    cells, own = cells_of(report, number), positions(report, model, dataset)
    faces = {
        cells.codes[own[row]]: image for (_, row), image in stored(report, model, dataset, "face").items()
    }
    means = {key: image for (_, key), image in stored(report, model, dataset, "cell").items()}
    if not faces and not means:
        return ""
    columns, lines = cells.x.max() + 1, cells.y.max() + 1
    step = int(np.clip(MOSAIC // max(columns, lines), 8, 144))
    inset = round(step * INSET)
    sheet, side = Image.new("RGBA", (columns * step, lines * step)), step - 2 * inset
    corners = Image.new("L", (side, side))
    ImageDraw.Draw(corners).rounded_rectangle((0, 0, side - 1, side - 1), side // 12, 255)
    for code, (x, y) in enumerate(zip(cells.x, cells.y, strict=True)):
        if image := means.get(f"{layout}:{x}:{y}") or faces.get(code):
            sheet.paste(_opened(image, side), (x * step + inset, (lines - 1 - y) * step + inset), corners)
    return _encoded(sheet)
