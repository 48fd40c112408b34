import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")


def test_the_examples_run(data, tree, monkeypatch):
    pytest.importorskip("av")
    texts = {
        "study/labels.csv": re.search(r"```csv\n(.*?)```", PAGE, re.S)[1],
        "study/people.csv": "subject,age\n007,30\n012,61\n",
    }
    frames = ["study/frames/007_day_1.png", "study/frames/012_night_1.png"]
    root = tree("mouths/yawn/a.png", "mouths/no_yawn/a.png", *frames, **texts)
    for name in ("mrl_eyes", "lfw", "utkface", "clips", "cew_faces"):
        (root / name).symlink_to((data / name).resolve())
    monkeypatch.chdir(root)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)), names)
    assert names["frames"].attributes.iloc[1].tolist() == ["no", "night", 61]
    assert names["folder"].targets.sum() == 1192
