"""Fills frozen dataclasses from YAML files and `KEY=VALUE` overrides."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
import yaml
from etils import epath

from serjax.core.errors import InputError, suggest

Config = TypeVar("Config")

Count = Annotated[int, pydantic.Field(gt=0)]
Positive = Annotated[float, pydantic.Field(gt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Probability = Annotated[float, pydantic.Field(ge=0, lt=1)]


class Section:
    """The base of every dataclass that users fill in: unknown keys and NaN are refused."""

    __pydantic_config__: ClassVar = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the dataclass to type, so that `no` and `01` stay labels."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [entry for entry in entries if entry[0].endswith(":null")]
        for first, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key '{repeated[0]}' appears twice")
        return super().construct_mapping(node, deep)


def load_config(kind: type[Config], path: epath.PathLike, overrides: Sequence[str] = ()) -> Config:
    try:
        values = _parse(epath.Path(path).read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path}: a config is a YAML mapping of keys to values")
    for override in overrides:
        _apply(values, override)
    return build(kind, values, str(path))


def build(kind: type[Config], values: Mapping[str, Any], source: str) -> Config:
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


@functools.cache
def _adapter(kind: type[Config]) -> pydantic.TypeAdapter[Config]:
    return pydantic.TypeAdapter(kind)


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from error


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not key or not equals:
        raise InputError(f"'{override}' is not of the form KEY=VALUE")
    *sections, name = key.split(".")
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    # Other text is taken as typed, since a path may hold YAML's `#` or `: `.
    is_yaml = text.startswith(("[", "{")) or text == "null"
    values[name] = _parse(text, override) if is_yaml else text


def _explain(kind: type, problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "unexpected_keyword_argument":
        return f"unknown key '{key}'. {suggest(key, _keys(kind))}"
    if problem["type"] == "missing":
        return f"{key} is needed: add {key}=VALUE."
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}.".removeprefix(": ")
    if problem["type"] == "dataclass_type":
        return f"{key} is a section: set its keys, as in {key}.KEY=VALUE."
    return f"{key}={problem['input']}: {problem['msg']}."


def _keys(kind: Any, prefix: str = "") -> Iterator[str]:
    for field in dataclasses.fields(kind):
        yield prefix + field.name
        if dataclasses.is_dataclass(field.type):
            yield from _keys(field.type, f"{prefix}{field.name}.")
