"""From the tables of a TOML file to arguments, checked against the signature that will take them."""

import inspect
import math
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from auditkit.core.errors import InputError, unknown

SECTIONS = ("model", "task", "datasets", "train", "run", "checks", "output")
_WORDS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list",
    Sequence: "a list",
    Collection: "a list",
    tuple: "a list",
    dict: "a table",
    Mapping: "a table",
}


def read_settings(path: Path) -> dict[str, dict[str, Any]]:
    """Every section of an audit.toml, empty where the file has none."""
    try:
        text = path.read_text("utf-8-sig")
        sections = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}); check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_slip(text, error)}.") from error
    with located(path):
        for name, section in sections.items():
            if name not in SECTIONS:
                raise unknown("section", name, SECTIONS)
            if not isinstance(section, dict):
                raise InputError(f"Found {name} as a value or a list; write it as the section [{name}].")
    return {name: sections.get(name, {}) for name in SECTIONS}


def _slip(text: str, error: Exception) -> str:
    """Advice for the slips that TOML's own message does not explain."""
    line = next((line for n, line in enumerate(text.split("\n"), 1) if f"line {n}," in str(error)), "")
    if "\\" in line:
        return f", in {line.strip()}; write paths with / or in 'single quotes'"
    advice = '; text and fractions go in straight quotes, as in "8/255"' * (
        "=" in line and line.isprintable()
    )
    return f", in {line.strip()!r:.80}{advice}" if line else ""


def file_beside(path: Path, name: str) -> Path:
    """A path that the file at `path` gives. Backslashes part folders on every system."""
    if not name.isprintable():  # "data\new" holds a line break
        raise InputError(f"Found the path {name!r}; write paths with / or in 'single quotes'.")
    return path.parent / Path(name.replace("\\", "/")).expanduser()


@contextmanager
def located(path: Path, section: str = "") -> Iterator[None]:
    """Say in which part of a file any bad input lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}{f', [{section}]' if section else ''}: {error}") from error


def parameters(function: Callable[..., Any], *, without: Sequence[str] = ()) -> dict[str, Any]:
    """The type of each named argument of a function or a class."""
    found = inspect.signature(function).parameters.values()
    return {
        each.name: Any if each.annotation is each.empty else each.annotation
        for each in found
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and each.name not in ("self", *without)
    }


def arguments(table: Any, types: Mapping[str, Any], required: Sequence[str] = ()) -> dict[str, Any]:
    """The table's values, each as its type. Where a number is wanted, "8/255" and "5%" serve too."""
    if not isinstance(table, dict):
        raise InputError(f"Found {table!r}; give a table of keys, such as {next(iter(types))}.")
    given = {}
    for key, value in table.items():
        if key not in types:
            raise unknown("key", key, types)
        try:
            given[key] = _converted(value, types[key])
        except ValueError:
            raise InputError(f"Found {key} = {value!r}; give {_described(types[key])}.") from None
    if lacking := [key for key in required if key not in given]:
        raise InputError(f"The key {lacking[0]!r} is missing; add it.")
    return given


def built(kind: Callable[..., Any], table: Any, **given: Any) -> Any:
    """Call a class with a table's keys, and with the `given` arguments, which the table cannot set."""
    types, known = parameters(kind, without=[*given]), inspect.signature(kind).parameters
    required = [name for name in types if known[name].default is inspect.Parameter.empty]
    return kind(**arguments(table, types, required), **given)


def _options(hint: Any) -> list[Any]:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return [option for option in options if option is not NoneType]


def _converted(value: Any, hint: Any) -> Any:
    for option in _options(hint):
        with suppress(ValueError, ZeroDivisionError, OverflowError):
            return _as(value, get_origin(option) or option, get_args(option))
    raise ValueError


def _as(value: Any, kind: Any, parts: tuple[Any, ...]) -> Any:
    if kind is float and isinstance(value, str):
        top, slash, bottom = value.removesuffix("%").partition("/")
        return float(Fraction(top) / Fraction(bottom if slash else 1) / (100 if value.endswith("%") else 1))
    if kind is float and type(value) in (int, float) and math.isfinite(value):
        return value
    if kind in (bool, int, str) and type(value) is kind:
        return value
    if kind in (list, Sequence, Collection, tuple) and isinstance(value, list):
        fixed = kind is tuple and parts and ... not in parts
        hints = parts if fixed else (parts or (Any,))[:1] * len(value)
        items = [_converted(item, hint) for item, hint in zip(value, hints, strict=True)]
        return tuple(items) if kind is tuple else items
    if kind in (dict, Mapping) and isinstance(value, dict):
        return {key: _converted(item, parts[1] if parts else Any) for key, item in value.items()}
    if kind in (Any, Callable) or isinstance(kind, str):
        return value
    raise ValueError


def _described(hint: Any) -> str:
    words = []
    for option in _options(hint):
        kind, parts = get_origin(option) or option, get_args(option)
        if kind is tuple and parts and ... not in parts:
            words.append(f"a list of {len(parts)}, each {_described(parts[0])}")
        elif kind in _WORDS:
            inner = _described(parts[-1 if kind in (dict, Mapping) else 0]) if parts else ""
            words.append(_WORDS[kind] + (f" of values that are each {inner}" if inner else ""))
    return ", or ".join(dict.fromkeys(words))
