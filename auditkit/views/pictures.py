"""A report's pictures, ready for a browser."""

import base64
import io
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps, WebPImagePlugin

from auditkit.report import Report
from auditkit.synthetic import SYNTHETIC
from auditkit.views.cells import Cells, cells_of, layout_number, layouts
from auditkit.views.queries import cached, part, positions
from auditkit.views.view import UNPERTURBED, View, condition_key

MOSAIC = 864  # pixels along a side, at most
SHADE = 2  # pixels along a side of what stands for a withheld face
INSET = 0.15  # of a cell, on each side of its face, where the colour shows


@cached
def withheld(report: Report, model: str, dataset: str) -> bool:
    """Whether there were too few people to blend, so that the report holds a shade in place of each face."""
    rows = part(report, "pictures", model, dataset)
    faces = rows.loc[rows["kind"] == "face", "image"]
    return len(faces) > 0 and max(_opened(faces.iloc[0]).size) <= SHADE


@cached
def stored(report: Report, model: str, dataset: str, kind: str) -> dict[tuple[str, Any], bytes]:
    """Pictures of one kind, by their condition and their row or, for several samples, their key."""
    rows = part(report, "pictures", model, dataset)
    rows = rows.loc[rows["kind"] == kind, ["condition", "level", "row", "key", "image"]]
    if kind != "saliency" and withheld(report, model, dataset):
        rows = rows[rows["key"] == SYNTHETIC]
    return {
        (condition_key(condition, level), row if row >= 0 else key): image
        for condition, level, row, key, image in rows.itertuples(index=False)
    }


def blurred(report: Report, view: View) -> bool:
    return report.audits[view.model].settings.faces == "blur"


def why_no_faces(report: Report, view: View) -> str:
    """Why the report has no picture of this dataset's faces, and how to see them; nothing if it has some."""
    if stored(report, **view.where, kind="face"):
        return ""
    if withheld(report, **view.where):
        reason = "Pictures are withheld: fewer than ten people are known, and a blend of so few could be recognised."
    elif report.audits[view.model].settings.faces == "none":
        reason = 'Pictures are withheld: the audit was run with faces="none".'
    else:
        return "The audit saw no images."
    return reason if view.originals else f"{reason} auditkit serve --images shows the real ones."


def blend_note(report: Report, view: View) -> str:
    """What a reader must know before taking a picture for its sample."""
    if view.originals:
        return ""
    if reason := why_no_faces(report, view):
        return f" {reason}"
    note = " For privacy, each picture is a blend of people who look alike, not the sample itself."
    return note if blurred(report, view) else ""


def _uri(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "webp" if image.startswith(b"RIFF") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _encoded(image: Image.Image) -> bytes:
    # Once its plugin is imported, Pillow does not load all of its others to look for it.
    image.save(file := io.BytesIO(), WebPImagePlugin.WebPImageFile.format, quality=80, method=0)
    return file.getvalue()


def _opened(image: bytes) -> Image.Image:
    return Image.open(io.BytesIO(image), formats=["PNG", "JPEG"])


def picture(report: Report, view: View, kind: str, name: int | str, condition: str = UNPERTURBED) -> str:
    """The address of a picture, or nothing if the report has none."""
    if kind == "face" and view.originals:
        return f"original/{positions(report, **view.where)[int(name)]}"
    image = stored(report, **view.where, kind=kind).get((condition, name))
    if image and kind == "saliency":
        return _heat_map(image)
    return _uri(image) if image else ""


@cache
def _heat_colours() -> bytes:
    greys = Image.frombytes("L", (256, 1), bytes(range(256)))
    return ImageOps.colorize(greys, "#120a2e", "#fff3b0", "#d8433b", midpoint=110).tobytes()


@lru_cache(maxsize=256)
def _heat_map(image: bytes) -> str:
    heat = _opened(image).convert("L").resize((96, 96), Image.Resampling.BICUBIC)
    heat.putpalette(_heat_colours())
    return _uri(_encoded(heat.convert("RGB")))


def sheet(cells: Cells, images: Iterable[Image.Image | None]) -> bytes:
    """An image for each cell as one WebP picture, clear between them."""
    columns, lines = cells.x.max() + 1, cells.y.max() + 1
    step = int(np.clip(MOSAIC // max(columns, lines), 8, 144))
    inset = round(step * INSET)
    whole, side = Image.new("RGBA", (columns * step, lines * step)), step - 2 * inset
    corners = Image.new("L", (side, side))
    ImageDraw.Draw(corners).rounded_rectangle((0, 0, side - 1, side - 1), side // 12, 255)
    for x, y, image in zip(cells.x, cells.y, images, strict=True):
        if image is not None:
            fitted = ImageOps.fit(image.convert("RGB"), (side, side))
            whole.paste(fitted, (x * step + inset, (lines - 1 - y) * step + inset), corners)
    return _encoded(whole)


@cached
def _stored_mosaic(report: Report, number: int) -> str:
    model, dataset, layout = list(layouts(report))[number]
    cells, own = cells_of(report, number), positions(report, model, dataset)
    faces = {
        cells.codes[own[row]]: image for (_, row), image in stored(report, model, dataset, "face").items()
    }
    means = {key: image for (_, key), image in stored(report, model, dataset, "cell").items()}
    if not faces and not means:
        return ""
    found = (
        means.get(f"{layout}:{x}:{y}") or faces.get(code)
        for code, (x, y) in enumerate(zip(cells.x, cells.y, strict=True))
    )
    return _uri(sheet(cells, (_opened(image) if image else None for image in found)))


def shows_mean_faces(report: Report, view: View) -> bool:
    single = cells_of(report, layout_number(report, view)).single
    return not single and bool(stored(report, **view.where, kind="cell"))


def mosaic(report: Report, view: View) -> str:
    """The address of a layout's faces as one picture: each cell's mean face, or else one of its own."""
    number = layout_number(report, view)
    if view.originals and not shows_mean_faces(report, view):
        return f"mosaic/{number}"
    return _stored_mosaic(report, number)
