"""Time a default audit with whichever auditkit is on the path. It uses only what every release has.

python benchmarks/one_audit.py JOB.pickle RESULT.pickle
"""

import pickle
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import auditkit as ak


def timed_audit(job: dict[str, Any]) -> dict[str, Any]:
    """Wall and CPU seconds from the arrays to the tables of metrics, overall and by group, and the first of those."""
    torch.set_flush_denormal(True)
    task = getattr(ak, job["task"])(**job["reading"])
    color = "gray" if job["images"].shape[3] == 1 else "rgb"
    auditor = ak.Auditor(job["net"], task, color=color, device=job["device"])
    data = ak.Dataset(job["images"], job["targets"], **job["dataset"])
    # Imports, and the first choice of kernels, are not timed.
    warm_up = {"attacks": [ak.attacks.FGSM(1 / 255)], "max_perturbed": 2, "progress": False}
    auditor.run({"test": data.select(np.arange(min(len(data), 32)))}, **warm_up).metrics()
    wall, cpu = time.perf_counter(), time.process_time()
    report = auditor.run({"test": data}, progress=False)
    table, _ = report.metrics(), report.metrics(by="light")
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    columns = {name: table[name].tolist() for name in ("condition", "level", "metric", "value")}
    return {"wall": wall, "cpu": cpu, "metrics": columns}


class JobReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """A network's code may name one of auditkit's errors, which another release keeps in another module."""
        return super().find_class(
            ak.InputError.__module__ if module == "auditkit.core.errors" else module, name
        )


if __name__ == "__main__":
    job_file, result_file = map(Path, sys.argv[1:])
    with job_file.open("rb") as file:
        result_file.write_bytes(pickle.dumps(timed_audit(JobReader(file).load())))
