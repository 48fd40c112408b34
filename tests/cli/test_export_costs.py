"""A model against its export, by the command."""

from pathlib import Path

import pandas as pd
import pytest
import torch

import auditkit as ak


class Shifted(torch.nn.Module):
    """The project's model, after an export that has lost one of its two answers."""

    def forward(self, images):
        red = images[:, 2].mean(dim=(1, 2)) - 5
        return torch.stack([red, -red], dim=1)


@pytest.mark.filterwarnings("ignore")
def test_an_export_is_compared_by_group_with_its_changed_samples(project, auditkit):
    pytest.importorskip("onnxruntime")
    torch.onnx.export(Shifted(), (torch.zeros(1, 3, 16, 16),), "m.onnx", dynamo=False)
    auditkit("run project/audit.toml -o a.audit")
    auditkit("run project/audit.toml --model m.onnx")
    line = "compare a.audit project/out/m.onnx.audit --by glasses --condition all --changed"
    said = auditkit(f"{line} changed.csv")
    assert "glasses = no accuracy 100.0% 50.0%" in said
    assert "Ada" not in said

    before, after = (
        ak.load_report(name).tables["scores"] for name in ("a.audit", "project/out/m.onnx.audit")
    )
    broken = (after["error"] & ~before["error"]).sum()
    assert (pd.read_csv("changed.csv")["change"] == "broken").sum() == broken > 0

    auditkit(f"{line} changed.csv")
    Path("labels.csv").write_text("image,label\n")
    assert "no list of changed samples" in auditkit(f"{line} labels.csv", 2)
    assert Path("labels.csv").read_text() == "image,label\n"
