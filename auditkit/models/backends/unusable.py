"""Files that hold no runnable model: what each is, and what to do. None of them is unpickled."""

import pickletools
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

from auditkit.core.errors import InputError

BUILD = "model = MyNetwork()  # the class that was trained"


def factory_advice(first: str, second: str) -> str:
    """How to load a model in the user's own code, from the two lines that make `model`."""
    return (
        'load it in a function, and give what that returns, or factory = "file.py:load" in audit.toml:\n\n'
        f"def load():\n    {first}\n    {second}\n    return model"
    )


def check_downloaded(path: Path) -> None:
    """Refuse what a failed download leaves in a model's place."""
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty; export or download it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the model itself; run git lfs pull.")
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(f"{path} is a web page, not the model itself; download the raw file.")
    if start.startswith(b"PK\x03\x04") and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is cut short; export or download it again.")


def refuse_safetensors(path: Path) -> NoReturn:
    lines = BUILD, f"model.load_state_dict(safetensors.torch.load_file({str(path)!r}))"
    raise InputError(
        f"{path} holds weights without their model; if auditkit train wrote it, give it to "
        f"auditkit_models.auditor or as bundled, and otherwise {factory_advice(*lines)}"
    )


def refuse_pickle(path: Path) -> NoReturn:
    """What `torch.save`, pickle or joblib wrote, told apart by the names that it holds."""
    names = _pickled_names(path)
    modules = {name.partition(" ")[0] for name in names}
    if any(module.startswith("ultralytics.") or module == "models.yolo" for module in modules):
        command = (
            f"python export.py --weights {path} --include onnx"
            if "models.yolo" in modules
            else f"yolo export model={path} format=onnx"
        )
        raise InputError(
            f"{path} is a YOLO training checkpoint, a pickle that needs its library's code; "
            f"run {command} and give the .onnx file."
        )
    if any(module.startswith("torch.nn.modules") for module in modules):
        lines = "import torch", f"model = torch.load({str(path)!r}, map_location='cpu', weights_only=False)"
        found = "a whole pickled module, which would run code as it loads; if you trust the file,"
    elif "torch._utils" in modules:
        inner = next(
            (f"[{key!r}]" for key in ("state_dict", "model_state_dict", "model") if key in names), ""
        )
        weights = f"torch.load({str(path)!r}, map_location='cpu', weights_only=True){inner}"
        lines = BUILD, f"model.load_state_dict({weights})"
        found = "a state dict, which holds weights without their model;"
    elif names or path.suffix.lower() in (".pkl", ".pickle", ".joblib"):
        lines = "import joblib", f"model = joblib.load({str(path)!r})"
        found = "a pickle, which would run code as it loads; if you trust the file,"
    else:
        raise InputError(
            f"{path} is neither TorchScript nor anything else that torch saves; export it again."
        )
    raise InputError(f"{path} is {found} {factory_advice(*lines)}")


def _pickled_names(path: Path) -> set[str]:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            return _strings(file, pickles=4)  # torch's old format puts three pickles before the object's
    with zipfile.ZipFile(path) as archive:
        found = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        return _strings(archive.open(found[0]), pickles=1) if found else set()


def _strings(file: IO[bytes], pickles: int) -> set[str]:
    """The keys and imports that these pickles spell out. Their instructions are listed, and never run."""
    strings: set[str] = set()
    with suppress(ValueError):  # the file's end, or bytes that are no pickle
        for _ in range(pickles):
            strings.update(value for _, value, _ in pickletools.genops(file) if isinstance(value, str))
    return strings
