"""Fills frozen dataclasses from YAML files and `KEY=VALUE` overrides."""

import copy
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
import yaml
from etils import epath

from serjax.core.errors import InputError, suggest

Count = Annotated[int, pydantic.Field(gt=0)]
Positive = Annotated[float, pydantic.Field(gt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Probability = Annotated[float, pydantic.Field(ge=0, lt=1)]


def split_list(value: Any) -> Any:
    """Allows `angry,sad` for `[angry, sad]`."""
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


def _both_ends(value: Any) -> Any:
    """Allows `5` for `[5, 5]`."""
    ends = split_list(value)
    ends = ends if isinstance(ends, list | tuple) else [ends]
    return [*ends, *ends] if len(ends) == 1 else ends


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("write a range as LOW,HIGH")
    return ends


Number = TypeVar("Number")
# Values are drawn evenly between its two ends.
Range = Annotated[
    tuple[Number, Number], pydantic.BeforeValidator(_both_ends), pydantic.AfterValidator(_ascending)
]
Share = Annotated[float, pydantic.Field(ge=0, le=1)]

# Text copied from a web page has these in its indents and after its colons.
_NO_BREAK_SPACE = re.compile(rb"\s*([\w.]+: *)?\xc2\xa0")

_adapter: Callable[[Any], pydantic.TypeAdapter[Any]] = functools.cache(pydantic.TypeAdapter)


class Section:
    """The base of every dataclass that users fill in: unknown keys and NaN are refused."""

    __pydantic_config__: ClassVar = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the dataclass to type, so that `no` and `01` stay labels."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [entry for entry in entries if entry[0].endswith((":null", ":merge"))]
        for first, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key '{repeated[0]}' appears twice")
        return super().construct_mapping(node, deep)


def load_config[Config](
    kind: type[Config], path: epath.PathLike | None, overrides: Sequence[str] = ()
) -> Config:
    """With no file, the overrides are all there is."""
    return filled(kind, read_values(path, overrides), str(path or "the settings"))


def filled[Config](kind: type[Config], written: Mapping[str, Any], source: str) -> Config:
    """A section that is absent, or whose keys are all commented out, takes its defaults."""
    sections = [name for name, field in _fields(kind) if dataclasses.is_dataclass(field.type)]
    values: dict[str, Any] = {name: {} for name in sections if "." not in name}
    values |= {k: v for k, v in written.items() if v is not None or k not in values}
    return build(kind, values, source)


def key_names(kind: type) -> list[str]:
    return [name for name, field in _fields(kind) if not dataclasses.is_dataclass(field.type)]


def with_keys(values: dict[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    """A copy in which these dotted keys are set."""
    values = copy.deepcopy(values)
    for key, value in keys.items():
        section, name = _place(values, key)
        section[name] = value
    return values


def read_values(path: epath.PathLike | None, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The file's keys after the overrides, as text."""
    values = {} if path is None else _with_bases(epath.Path(path), ())
    for override in overrides:
        _apply(values, override)
    return values


def _with_bases(path: epath.Path, children: tuple[epath.Path, ...]) -> dict[str, Any]:
    """`base` names files, from this one's folder, whose keys hold unless a later one sets them."""
    if path.resolve() in children:
        raise InputError(f"{path}: is its own base")
    values = _read_file(path)
    inherited: dict[str, Any] = {}
    names = values.pop("base", None) or []
    for name in names if isinstance(names, list) else [names]:
        base = _with_bases(path.parent / str(name), (*children, path.resolve()))
        inherited = overlaid(inherited, base)
    return overlaid(inherited, values)


def overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Sections are joined key by key. A section with no keys changes nothing."""
    sections = {
        name: under[name] | (over[name] or {})
        for name in over
        if isinstance(under.get(name), dict) and isinstance(over[name], dict | None)
    }
    return under | over | sections


def _read_file(path: epath.PathLike) -> dict[str, Any]:
    try:
        text = epath.Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    for number, line in enumerate(text.splitlines(), 1):
        if _NO_BREAK_SPACE.match(line):
            raise InputError(f"{path}: line {number} has a no-break space; type a plain one")
    values = _parse(text, str(path))
    if not isinstance(values, dict):
        cause = "is empty" if values is None else "has no keys"
        raise InputError(f"{path}: {cause}; a config is a YAML mapping of keys to values")
    for key in [key for key in values if isinstance(key, str) and "." in key]:
        section, name = _place(values, key)
        if name in section:
            raise InputError(f"{path}: the key '{key}' appears twice")
        section[name] = values.pop(key)
    return values


def build[Config](kind: type[Config], values: Mapping[str, Any], source: str) -> Config:
    try:
        return _adapter(kind).validate_python(values)
    except pydantic.ValidationError as error:
        problems = [_explain(kind, problem) for problem in error.errors()]
        raise InputError(f"{source}: {' '.join(problems)}") from error


def to_plain(config: Any) -> dict[str, Any]:
    """The config as JSON's types."""
    return _adapter(type(config)).dump_python(config, mode="json")


def differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Each changed value of two plain configs, in words."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield f"{key} was {old} and is now {new}"


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}: not valid YAML{line}: {error.problem}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: is not UTF-8 text") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from error


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not key or not equals:
        raise InputError(f"'{override}' is not of the form KEY=VALUE")
    # Other text is taken as typed, since a path may hold YAML's `#` or `: `.
    is_yaml = text.startswith(("[", "{")) or text in ("null", "")
    section, name = _place(values, key)
    section[name] = _parse(text, override) if is_yaml else text


def _place(values: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The mapping that holds a dotted key, made if need be, and the key's name in it."""
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    return values, name


def _explain(kind: type, problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "unexpected_keyword_argument":
        return f"unknown key '{key}'. {suggest(_intended(kind, key), dict(_fields(kind)))}"
    if problem["type"] == "missing":
        return f"{key} is needed: add {key}=VALUE."
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}.".removeprefix(": ")
    if problem["type"] == "dataclass_type":
        return f"{key} is a section: set its keys, as in {key}.KEY=VALUE."
    if problem["input"] is None:
        return f"{key} needs a value."
    return f"{key}={problem['input']}: {problem['msg']}."


def _intended(kind: type, key: str) -> str:
    """A key's own name says more than its section: `steps` means `train.steps`."""
    namesakes = [k for k, _ in _fields(kind) if k.split(".")[-1] == key.split(".")[-1]]
    return namesakes[0] if len(namesakes) == 1 else key


def _fields(kind: Any, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field[Any]]]:
    for field in dataclasses.fields(kind):
        yield prefix + field.name, field
        if dataclasses.is_dataclass(field.type):
            yield from _fields(field.type, f"{prefix}{field.name}.")
