"""Which columns of a table are a model's outputs."""

import numpy as np
import pandas as pd
import pytest

import auditkit as ak

A, B = [0.25, -1.5], [0.5, 2.5]


def first_row(cells, folder=None, **options):
    table = pd.DataFrame({"id": ["a", "b"], **cells})
    if folder:
        table.to_csv(table_path := folder / "p.csv", index=False)
        table = table_path
    return ak.Predictions(table, **options).outputs("cab", ["a"])[0].tolist()


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"remarks": ["2 faces", None], "logit": A, "label": [1, 0]}, [0.25]),
        ({"remarks": [None, None], "when": pd.to_datetime(["2020-01-02"] * 2), "logit": A}, [0.25]),
        ({"logit_1": A, "note": ["x", "y"], "logit_0": B}, [0.5, 0.25]),
        ({f"e{n}": [n + 0.5, 0] for n in sorted(range(12), key=str)}, [n + 0.5 for n in range(12)]),
        ({"tip_x": A, "tip_y": B, "chin_x": B, "chin_y": A}, [0.25, 0.5, 0.5, 0.25]),
        ({"x1": [3, 0], "x0": [1, 0], "y1": [4, 0], "y0": [2, 0]}, [1, 2, 3, 4]),
        ({"alert": [0.25, np.nan], "drowsy": [0.75, np.nan]}, [0.25, 0.75]),
    ],
)
def test_one_column_or_one_family_is_read(columns, expected, saved, tmp_path):
    assert first_row(columns, tmp_path if saved else None) == expected


@pytest.mark.parametrize(
    "columns",
    [
        {"guess": [1, 0], "answer": [1, 1]},
        {"logit": A, "seconds": B},
        {"score": A, "flagged": [True, False]},
        {"score_new": A, "score_old": B},
        {"epoch_10": A, "epoch_20": B},
        {"logit_0": A, "logit_1": B, "speed": B},
        {"output": [A, B], "speed": B},
        {"remarks": ["fine", "dark"]},
    ],
)
def test_columns_are_not_guessed(columns):
    with pytest.raises(ak.InputError, match="columns="):
        first_row(columns)


def test_named_columns_are_read_in_the_order_given():
    assert first_row({"closed": A, "seconds": A, "open": B}, columns=["open", "closed"]) == [0.5, 0.25]


def test_a_stray_word_among_the_outputs_is_pointed_out():
    with pytest.raises(ak.InputError, match="row 2: score holds 'failed'"):
        first_row({"score": ["0.5", "failed"], "speed": B})


def test_bare_scores_are_refused_with_the_table_to_make():
    with pytest.raises(ak.InputError, match="give a DataFrame"):
        ak.Predictions([0.1, 0.9])
