"""Write docs/api.md from the docstrings of the public names: `make docs`."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
# Each module and its public names. None stands for all that it exports.
MODULES: dict[str, list[str] | None] = {
    "auditkit": None,
    "auditkit.alarms": ["Sustained", "Perclos"],
    "auditkit.attacks": [
        *("FGSM", "FFGSM", "BIM", "PGD", "PGDL2", "TPGD", "GN", "APGD", "Square", "Transfer", "TorchAttack"),
        "HideEpisodes",
        "Attack",
        "GradientAttack",
    ],
    "auditkit.corruptions": ["Builtin", "Custom", "Corruption"],
    "auditkit.checks": ["Gate", "as_json", "as_junit", "as_markdown"],
    "auditkit.report.threshold_choice": ["ThresholdChoice"],
    "auditkit.synthetic": None,
    "auditkit_dash": None,
    "auditkit_models": None,
}
# The classes whose methods a user calls. Those of the others serve the auditor.
WITH_MEMBERS = {"Auditor", "Dataset", "Report", "Gate", "Faces", "TrainedModel", "Recipe", "GradientAttack"}
HEAD = "# API reference\n\n`make docs` writes this page from the docstrings; change those, not this file.\n"


def public_objects(module_name: str) -> Iterator[tuple[str, Any]]:
    """A module's functions and classes, each class followed by the members that it documents."""
    module = importlib.import_module(module_name)
    for name in MODULES[module_name] or getattr(module, "__all__", dir(module)):
        value = getattr(module, name)
        if inspect.isfunction(value) or inspect.isclass(value):
            yield f"{module_name}.{name}", value
        for member, attribute in _members(value).items() if name in WITH_MEMBERS else ():
            if not member.startswith("_") and _is_documented_member(attribute):
                yield f"{module_name}.{name}.{member}", getattr(value, member)


def _members(cls: type) -> dict[str, Any]:
    """Its own and those that it inherits, except what all attacks share."""
    bases = [cls] if cls.__module__.startswith("auditkit.attacks") else reversed(cls.__mro__[:-1])
    return {name: member for base in bases for name, member in vars(base).items()}


def _is_documented_member(attribute: Any) -> bool:
    is_member = inspect.isfunction(attribute) or isinstance(
        attribute, property | cached_property | classmethod
    )
    return is_member and bool(attribute.__doc__)


def parameters(value: Any) -> list[inspect.Parameter] | None:
    """None for what is not called: a property, a protocol or an exception."""
    if not callable(value) or getattr(value, "_is_protocol", False):
        return None
    if inspect.isclass(value) and issubclass(value, Exception):
        return None
    found = inspect.signature(value).parameters.values()
    return [each for each in found if each.name != "self" and not each.name.startswith("_")]


def docstring(value: Any) -> str:
    """A class's includes that of a constructor that was written by hand."""
    parts = [inspect.getdoc(value)]
    if inspect.isclass(value) and not dataclasses.is_dataclass(value) and "__init__" in vars(value):
        parts.append(inspect.cleandoc(value.__init__.__doc__ or ""))
    return "\n\n".join(filter(None, parts))


def undocumented(value: Any, owner: Any = None) -> list[str]:
    """The parameters that no docstring names, in backticks or at the head of an entry.

    A class may leave a parameter to its base, and a method to the class that is its `owner`.
    """
    holders = [*(value.__mro__[:-1] if inspect.isclass(value) else [value]), *([owner] if owner else [])]
    text = "\n".join(map(docstring, holders))
    named = {*re.findall(r"`\**(\w+)[`=(]", text)}
    for entry in re.findall(r"^ *(\**\w+(?:, \**\w+)*)(?: ?:|$)", text, re.M):
        named |= {*re.findall(r"\w+", entry)}
    # A method may take "the arguments of `other`", a method of the same class.
    for other in re.findall(r"arguments of `(\w+)`", docstring(value)):
        if hasattr(owner, other):
            lacking = undocumented(getattr(owner, other))
            named |= {
                each.name for each in parameters(getattr(owner, other)) or [] if each.name not in lacking
            }
    return [each.name for each in parameters(value) or [] if each.name not in named]


def _signature(name: str, value: Any) -> str:
    """Without annotations, whose text differs between versions of Python and NumPy."""
    listed = parameters(value)
    if listed is None:
        return ""
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in listed])
    text = re.sub(r"<function (\S+) at \w+>", r"\1", str(bare))
    return f"```text\n{name.rpartition('.')[2]}{text}\n```\n\n"


def _markdown(text: str) -> str:
    """NumPy's headings become bold, their entries list items, and examples code."""
    text = re.sub(r"^(\w[\w ]*)\n-{3,}$", r"**\1**\n", text, flags=re.M)
    blocks = []
    for block in text.split("\n\n"):
        if block.lstrip().startswith(">>>"):
            blocks.append(f"```pycon\n{inspect.cleandoc(block)}\n```")
        elif re.match(r"Args:\n", block):
            blocks.append(re.sub(r"^ {4}(\S[^:\n]*):", r"- `\1`:", block.removeprefix("Args:\n"), flags=re.M))
        else:
            blocks.append(re.sub(r"^(\S.*)\n {4}(?=\S)", r"- `\1`: ", block, flags=re.M))
    return "\n\n".join(blocks)


def page() -> str:
    parts = [HEAD]
    for module in MODULES:
        parts.append(f"## {module}\n")
        for name, value in public_objects(module):
            short = name.removeprefix(f"{module}.")
            level = "####" if "." in short else "###"
            parts.append(f"{level} `{short}`\n\n{_signature(name, value)}{_markdown(docstring(value))}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
