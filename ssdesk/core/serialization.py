"""Serialization of frozen dataclasses to JSON values and plain arrays, with type validation.

A record is stored as `{"type": id, "fields": {key: value}}`. The id is the argument of
`serializable` and a key that of `stored`, so no Python name is stored. Only registered classes can
be deserialized. Ids and keys are the project format: changing one needs a migration, but a new
field with a default does not.
"""

import io
import math
import reprlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache
from types import NoneType
from typing import (
    Any,
    Literal,
    NamedTuple,
    TypeAliasType,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
    get_protocol_members,
    get_type_hints,
    is_protocol,
)

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
type TypeCheck = Callable[[Any], bool]

ARRAY_KINDS = "biufM"  # Values of `numpy.dtype.kind`.
_CHUNK_BYTES = 1 << 22
_MAX_EXACT_INTEGER = 1 << 53  # In a float.
_SCALAR_TYPES = frozenset({NoneType, bool, int, float, str})
_CLASSES: dict[str, type] = {}
_IDS: dict[type, str] = {}


class FormatError(ValueError):
    """Stored data violates the project format."""


class StoredField(NamedTuple):
    field: Field[Any]
    annotation: Any

    @property
    def is_required(self) -> bool:
        return self.field.default is MISSING and self.field.default_factory is MISSING


def stored(key: str | None, **options: Any) -> Any:
    """Declare a field of a record, with the `key` that it has in the project format.

    A field whose `key` is None is transient: it is not stored, and is loaded as its default.
    `options` are those of `dataclasses.field`.
    """
    return field(metadata={"key": key}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(stored,))
def serializable[T](type_id: str, *, eq: bool = True) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass, and register it under the record id `type_id`.

    Its fields are declared with `stored`. They may hold None, numbers, strings, bytes, numeric
    arrays, tuples, mappings with string keys and other records. Deserialization enforces their
    annotations.
    """

    def register_class(cls: type[T]) -> type[T]:
        if _CLASSES.setdefault(type_id, cls) is not cls:
            raise TypeError(f"The id {type_id!r} already belongs to {_CLASSES[type_id]}.")
        _IDS[cls] = type_id
        return dataclass(frozen=True, eq=eq)(cls)

    return register_class


@cache
def get_stored_fields(cls: type) -> dict[str, StoredField]:
    """The fields of a record class, by stored key.

    A quoted annotation may name a record class that its module imports only under TYPE_CHECKING.
    That class must be registered by now.
    """
    module_names = vars(sys.modules[cls.__module__])
    record_classes = {each.__name__: each for each in _IDS if each.__name__ not in module_names}
    annotations = get_type_hints(cls, localns=record_classes)
    entries = [entry for entry in fields(cls) if entry.metadata["key"] is not None]
    stored_fields = {
        entry.metadata["key"]: StoredField(entry, annotations[entry.name]) for entry in entries
    }
    if len(stored_fields) < len(entries):
        raise TypeError(f"Two fields of {cls} have the same stored key.")
    return stored_fields


def find_record_classes(base: type) -> dict[str, type]:
    """The registered classes that inherit from or implement `base`, by record id."""
    return {type_id: cls for type_id, cls in _CLASSES.items() if _is_subtype(cls, base)}


def resolve_annotation(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """The origin and arguments of `annotation`, with type aliases expanded.

    The origin of any mapping is `Mapping`. The one argument of an array is a string of its
    permitted dtype kinds.
    """
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if isinstance(origin, TypeAliasType):
        return resolve_annotation(origin.__value__[arguments] if arguments else origin.__value__)
    if origin is np.ndarray:
        (scalar_type,) = get_args(arguments[1])
        return origin, (ARRAY_KINDS if scalar_type is Any else np.dtype(scalar_type).kind,)
    return (Mapping if origin is dict else origin), arguments


def serialize(value: object) -> tuple[Any, Arrays]:
    """Serialize `value` to strict JSON and the arrays that the JSON names."""
    arrays: Arrays = {}
    names: dict[int, str] = {}

    def add_array(owner: object, array: NDArray[Any]) -> str:
        name = names.setdefault(id(owner), str(len(names)))  # A shared array is stored once.
        arrays[name] = array
        return name

    def serialize_item(item: Any) -> Any:
        cls: type = type(item)
        if cls in _IDS:
            content = {
                key: serialize_item(getattr(item, entry.name))
                for entry in fields(cls)
                if (key := entry.metadata["key"]) is not None
            }
            return {"type": _IDS[cls], "fields": content}
        if isinstance(item, np.ndarray) and item.dtype.kind in ARRAY_KINDS:
            return {"array": add_array(item, item)}
        if isinstance(item, bytes):
            return {"bytes": add_array(item, np.frombuffer(item, np.uint8))}
        if isinstance(item, tuple | list):
            return [
                element if type(element) is str else serialize_item(element) for element in item
            ]
        if isinstance(item, Mapping):
            return {"map": {key: serialize_item(element) for key, element in item.items()}}
        return _serialize_scalar(item)

    return serialize_item(value), arrays


def _serialize_scalar(item: object) -> Any:
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, float) and not math.isfinite(item):
        return {"float": str(item)}
    if item is None or isinstance(item, bool | int | float | str):
        return item
    raise TypeError(f"{type(item).__name__} cannot be stored.")


def deserialize(serialized: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Deserialize the output of `serialize`.

    Invalid input raises FormatError, or the ValueError of a record's own constructor.
    """
    match serialized:
        case list() if _SCALAR_TYPES.issuperset(map(type, serialized)):
            return tuple(serialized)
        case list():
            return tuple(deserialize(element, arrays) for element in serialized)
        case {"type": str(type_id), "fields": dict(content)} if type_id in _CLASSES:
            return _deserialize_record(type_id, content, arrays)
        case {"map": dict(content)}:
            return {key: deserialize(element, arrays) for key, element in content.items()}
        case {"array": str(name)}:
            return _get_array(arrays, name)
        case {"bytes": str(name)}:
            return _convert_to_bytes(_get_array(arrays, name))
        case {"float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case {"type": type_id}:
            raise FormatError(f"The record {reprlib.repr(type_id)} is unknown or has no fields.")
        case dict():
            raise FormatError(f"{reprlib.repr(serialized)} is not a valid value.")
    return serialized


def _deserialize_record(
    type_id: str, content: dict[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> Any:
    cls = _CLASSES[type_id]
    stored_fields = get_stored_fields(cls)
    if unknown_keys := content.keys() - stored_fields.keys():
        raise FormatError(f"The record {type_id!r} has the unknown key {min(unknown_keys)!r}.")
    arguments = {}
    for key, type_check in _compile_field_checks(cls).items():
        if key in content:
            value = arguments[stored_fields[key].field.name] = deserialize(content[key], arrays)
            if not type_check(value):
                raise FormatError(
                    f"The key {key!r} of the record {type_id!r} cannot hold "
                    f"{_describe_value(value)}."
                )
        elif stored_fields[key].is_required:
            raise FormatError(f"The record {type_id!r} lacks the key {key!r}.")
    return cls(**arguments)


def _get_array(arrays: Mapping[str, NDArray[Any]], name: str) -> NDArray[Any]:
    if name not in arrays:
        raise FormatError(f"The array {name!r} is missing.")
    array = arrays[name]
    if array.dtype.kind not in ARRAY_KINDS or not array.dtype.isnative or array.ndim == 0:
        raise FormatError(f"The array {name!r} has dtype {array.dtype} and shape {array.shape}.")
    return array


def _convert_to_bytes(array: NDArray[Any]) -> bytes:
    """Copy in chunks, since one copy of a whole file would hold the GIL and block the GUI."""
    flat, buffer = array.ravel(), io.BytesIO()
    for start in range(0, len(flat), _CHUNK_BYTES):
        buffer.write(flat[start : start + _CHUNK_BYTES].tobytes())
    return buffer.getvalue()


def _describe_value(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of dtype {value.dtype}"
    if isinstance(value, tuple | dict):
        return f"the items of this {'list' if isinstance(value, tuple) else 'map'}"
    return f"a record {_IDS[type(value)]!r}" if type(value) in _IDS else reprlib.repr(value)


@cache
def _compile_field_checks(cls: type) -> dict[str, TypeCheck]:
    return {key: _compile_check(entry.annotation) for key, entry in get_stored_fields(cls).items()}


def _compile_check(annotation: Any) -> TypeCheck:
    """A predicate for deserialized values. It does not descend into records: they are valid."""
    origin, arguments = resolve_annotation(annotation)
    if origin is Any:
        return lambda value: True
    if origin is float:
        return lambda value: (
            type(value) is float or (type(value) is int and abs(value) <= _MAX_EXACT_INTEGER)
        )
    if origin is Literal:
        return lambda value: any(
            type(value) is type(option) and value == option for option in arguments
        )
    if origin is Union:
        checks = [_compile_check(argument) for argument in arguments]
        return lambda value: any(check(value) for check in checks)
    if origin is tuple:
        return _compile_tuple_check(arguments)
    if origin is Mapping:
        check = _compile_check(arguments[1])
        return lambda value: type(value) is dict and all(map(check, value.values()))
    if origin is np.ndarray:
        return lambda value: isinstance(value, np.ndarray) and value.dtype.kind in arguments[0]
    if origin is bytes or origin in _SCALAR_TYPES:
        return lambda value: type(value) is origin
    return lambda value: type(value) in _IDS and _is_subtype(type(value), origin)


def _compile_tuple_check(arguments: tuple[Any, ...]) -> TypeCheck:
    if arguments[-1] is not ...:
        checks = [_compile_check(argument) for argument in arguments]
        return lambda value: (
            type(value) is tuple
            and len(value) == len(checks)
            and all(check(item) for check, item in zip(checks, value, strict=True))
        )
    if arguments[0] in (str, int):  # No Python call per item: a column may have a million levels.
        return lambda value: type(value) is tuple and set(map(type, value)) <= {arguments[0]}
    check = _compile_check(arguments[0])
    return lambda value: type(value) is tuple and all(map(check, value))


def _is_subtype(cls: type, base: type) -> bool:
    if is_protocol(base):
        return all(hasattr(cls, member) for member in get_protocol_members(base))
    return issubclass(cls, base)
