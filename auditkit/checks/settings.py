"""Reading audit.toml: each table is validated against the signature of the function that will take it."""

import inspect
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, time
from fractions import Fraction
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
)

from auditkit.core.errors import InputError, unknown

SECTIONS = ("model", "task", "datasets", "train", "run", "checks", "output")
_TOML_VALUES = (str, int, float, list, dict, date, time)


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
        raise InputError(f"{path} is not valid TOML: {error}{_syntax_advice(text)}.") from error
    with located(path):
        for name, section in sections.items():
            if name not in SECTIONS:
                raise unknown("section", name, SECTIONS)
            if not isinstance(section, dict):
                raise InputError(f"Found {name} as a value or a list; write it as the section [{name}].")
    return {name: sections.get(name, {}) for name in SECTIONS}


def _syntax_advice(text: str) -> str:
    """The line that is not valid TOML, with advice for the common mistakes."""
    import tomlkit  # Slower than tomllib, but its errors carry a line number.

    line = ""
    try:
        tomlkit.parse(text)
    except tomlkit.exceptions.ParseError as error:
        line = "".join(text.split("\n")[error.line - 1 : error.line]).strip()
    except tomlkit.exceptions.TOMLKitError:  # A repeated key, which tomllib's message explains.
        pass
    if "\\" in line:
        return f", in {line}; write paths with / or in 'single quotes'"
    if "=" in line and line.isprintable():
        return f', in {line!r:.80}; text and fractions go in straight quotes, as in "8/255"'
    return f", in {line!r:.80}" if line else ""


def file_beside(path: Path, name: str) -> Path:
    """A path that the file at `path` gives. Backslashes separate folders on every system."""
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
        # Any other value is an object that the caller has built from the file, such as a second model.
        expected = _toml_type(types[key]) if isinstance(value, _TOML_VALUES) else _ANYTHING
        if expected is None:
            raise InputError(f"Found the key {key!r}, which takes a Python object; set it from Python.")
        try:
            given[key] = TypeAdapter(expected.annotation).validate_python(value)
        except ValidationError:
            raise InputError(f"Found {key} = {value!r}; give {expected.description}.") from None
    if lacking := [key for key in required if key not in given]:
        raise InputError(f"The key {lacking[0]!r} is missing; add it.")
    return given


def built(kind: Callable[..., Any], table: Any, **given: Any) -> Any:
    """Call a class with a table's keys, and with the `given` arguments, which the table cannot set."""
    types, known = parameters(kind, without=[*given]), inspect.signature(kind).parameters
    required = [name for name in types if known[name].default is inspect.Parameter.empty]
    return kind(**arguments(table, types, required), **given)


class _TomlType(NamedTuple):
    annotation: Any  # for pydantic
    description: str  # for the error message


def _parse_fraction(value: Any) -> Any:
    """The number that "8/255" or "5%" stands for. Anything but text is passed on."""
    if not isinstance(value, str):
        return value
    numerator, slash, denominator = value.removesuffix("%").partition("/")
    try:
        number = Fraction(numerator) / Fraction(denominator if slash else 1)
        return float(number / 100 if value.endswith("%") else number)
    except ArithmeticError as error:
        raise ValueError(value) from error


_Number = Annotated[
    StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)], BeforeValidator(_parse_fraction)
]
_ANYTHING = _TomlType(Any, "")
_SCALARS: dict[Any, _TomlType] = {
    bool: _TomlType(StrictBool, "true or false"),
    int: _TomlType(StrictInt, "a whole number"),
    float: _TomlType(_Number, "a number"),
    str: _TomlType(StrictStr, "text in quotes"),
    Any: _ANYTHING,
}


def _toml_type(hint: Any) -> _TomlType | None:
    """The TOML values that fit a parameter's type hint; None if there are none."""
    kind: Any = get_origin(hint) or hint
    if isinstance(hint, str):  # A hint in quotes, which only a type checker can resolve.
        return _ANYTHING
    if kind in _SCALARS:
        return _SCALARS[kind]
    if kind is Literal:
        return _TomlType(hint, " or ".join(map(repr, get_args(hint))))
    parts = [part for each in get_args(hint) if each is not NoneType and (part := _toml_type(each))]
    annotations = tuple(part.annotation for part in parts)
    if kind in (Union, UnionType) and parts:
        description = ", or ".join(dict.fromkeys(part.description for part in parts if part.description))
        return _TomlType(Union[annotations], description)  # noqa: UP007
    if kind is tuple and parts and ... not in get_args(hint):
        return _TomlType(kind[annotations], f"a list of {len(parts)}, each {parts[0].description}")
    item = parts[-1] if parts else _ANYTHING
    of_items = f" of values that are each {item.description}" if item.description else ""
    if kind in (dict, Mapping):
        return _TomlType(dict[str, item.annotation], f"a table{of_items}")  # type: ignore[name-defined]
    if kind in (list, Sequence, Collection):
        return _TomlType(list[item.annotation], f"a list{of_items}")  # type: ignore[name-defined]
    if kind is tuple:
        return _TomlType(kind[item.annotation, ...], f"a list{of_items}")
    return None
