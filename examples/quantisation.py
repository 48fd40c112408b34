"""What int8 costs the bundled eye model, by group and condition, on the people of MRL whom it has not seen.

AUDITKIT_DATA=path/to/data python examples/quantisation.py [number of images to perturb]
"""

import os
import sys
from pathlib import Path

import torch
from onnxruntime import quantization

import auditkit as ak
import auditkit_models

model = auditkit_models.load("eyes-cnn")
mrl = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "mrl_eyes")
calibration, test = model.held_out(mrl).split(0.75)  # by person
calibration = calibration.select(range(0, len(calibration), 4))
[prepared] = model.preprocessing()(calibration.read(), calibration.attributes)


class Images(quantization.CalibrationDataReader):
    rest = iter((prepared.pixels / 255).split(1))

    def get_next(self):
        return next(({"images": image.numpy()} for image in self.rest), None)


Path("out").mkdir(exist_ok=True)
example = (prepared.pixels[:1] / 255,)
torch.onnx.export(model.network, example, "out/eyes.onnx", input_names=["images"], external_data=False)
quantization.quantize_static("out/eyes.onnx", "out/eyes.int8.onnx", Images(), per_channel=True)

options = {"max_perturbed": int(sys.argv[1]) if sys.argv[1:] else 500}
before = model.auditor().run({"mrl": test}, **options)
after = ak.Auditor("out/eyes.int8.onnx", model.task, color="gray").run({"mrl": test}, **options)
both = ak.compare(before, after)

columns = ["other", "value", "difference", "low", "high", "significant"]
print(both.model_gaps(by="glasses", condition="clean")[["glasses", "metric", *columns]].round(3).to_string())
print(both.model_gaps(metric="accuracy")[["condition", "level", *columns]].round(3).to_string())
print(both.changed_samples())
ak.write_html(both, "out/quantisation.html")
