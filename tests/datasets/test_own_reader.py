import pytest

import auditkit as ak
from auditkit.core.errors import InputError
from auditkit.datasets import infer_format


def by_last_letter(path):
    files = sorted(path.glob("*.png"))
    return ak.Dataset(files, [file.stem[-1] for file in files])


def test_the_other_arguments_apply_to_what_a_users_reader_returns(tree):
    root = tree("ann_c.png", "bo_o.png")
    data = ak.load_dataset(root, format=by_last_letter, classes={"c": 1, "o": 0}, pattern="{subject}_*")
    assert (data.targets.tolist(), data.subjects.tolist()) == ([1, 0], ["ann", "bo"])


def test_a_reader_must_return_a_dataset(tree):
    with pytest.raises(InputError, match=r"returned a list; return an auditkit\.Dataset"):
        ak.load_dataset(tree("a.png"), format=lambda path: [])


def test_the_inferred_format_prints_its_choice_and_the_alternatives(tree):
    root = tree("open/a.png", "closed/b.png", **{"labels.csv": "image,label\nopen/a.png,0\nclosed/b.png,1"})
    inferred = infer_format(root)
    assert (inferred.name, inferred.alternatives) == ("table", ("folders",))
    assert 'format="folders"' in str(inferred)
