from dataclasses import replace

import pytest

from auditkit.synthetic import draw_faces
from auditkit_models import RECIPES


@pytest.fixture(scope="session")
def faces():
    return draw_faces(15, frames=8, size=48)


@pytest.fixture(scope="session")
def tiny():
    """A preset, shrunk until it trains in a moment."""

    def shrink(name, **changes):
        recipe = RECIPES[name]
        if "widths" in recipe.options:
            recipe = recipe.with_options(widths=[8, 16], blocks=1, side=12)
        return replace(recipe, **{"size": 24, "epochs": 1, "batch_size": 16, "crop": None} | changes)

    return shrink
