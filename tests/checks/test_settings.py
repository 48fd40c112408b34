from collections.abc import Mapping, Sequence
from typing import Literal

import pytest

from auditkit.checks.settings import arguments
from auditkit.core.errors import InputError


@pytest.mark.parametrize(
    ("hint", "written", "meant"),
    [
        (float, "8/255", 8 / 255),
        (float | None, "5%", 0.05),
        (float, 2, 2),
        (float | Sequence[float], ["1/4", 0.5], [0.25, 0.5]),
        (str | Sequence[str], "1/4", "1/4"),
        (tuple[int, int] | None, [24, 32], (24, 32)),
        (Mapping[str, Sequence[float]], {"age": [30, "50%"]}, {"age": [30, 0.5]}),
    ],
)
def test_a_value_takes_the_type_of_its_parameter(hint, written, meant):
    assert repr(arguments({"key": written}, {"key": hint})["key"]) == repr(meant)


@pytest.mark.parametrize(
    ("hint", "written", "advice"),
    [
        *((float, each, "a number") for each in (True, float("nan"), float("inf"), "1e999", "0,5", "")),
        (int, 1.0, "a whole number"),
        (int, "3", "a whole number"),
        (bool, "false", "true or false"),
        (Sequence[str], "glasses", "a list of values that are each text in quotes"),
        (tuple[int, int], [1, 2, 3], "a list of 2"),
        (Literal["rgb", "bgr"], "grb", "'rgb' or 'bgr'"),
    ],
)
def test_a_value_of_another_type_is_refused_with_what_to_give(hint, written, advice):
    with pytest.raises(InputError, match=f"Found key = .*; give {advice}"):
        arguments({"key": written}, {"key": hint})
