"""Generate the JSON Schema of the project format from the record classes.

Run `.venv/bin/python packaging/project_schema.py` to rewrite the committed file, or add `--print`.
"""

import argparse
import json
import sys
from collections.abc import Mapping
from dataclasses import MISSING
from types import NoneType
from typing import Any, Literal, Union

import numpy as np

from ssdesk.assets import RESOURCES
from ssdesk.core.serialization import (
    ARRAY_KINDS,
    StoredField,
    find_record_classes,
    get_stored_fields,
    resolve_annotation,
    serialize,
)
from ssdesk.project.archive import FORMAT
from ssdesk.project.project import Project
from ssdesk.project.recovery import JournalEntry

type Schema = dict[str, Any]

SCHEMA_PATH = RESOURCES / f"project-format-{FORMAT}.schema.json"
_LINE_LENGTH = 160
_JSON_TYPES = {NoneType: "null", bool: "boolean", int: "integer", str: "string"}
_ARRAY_NAMES = {
    "b": "boolean-array",
    "i": "integer-array",
    "u": "unsigned-array",
    "f": "float-array",
    "M": "datetime-array",
    ARRAY_KINDS: "any-array",
}


def create_reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def create_union(alternatives: list[Schema]) -> Schema:
    return alternatives[0] if len(alternatives) == 1 else {"anyOf": alternatives}


def create_object(properties: Schema, required_keys: list[str] | None = None) -> Schema:
    return {
        "type": "object",
        "additionalProperties": False,
        "required": list(properties) if required_keys is None else required_keys,
        "properties": properties,
    }


class SchemaBuilder:
    """Collects a definition for each record and array type that it is asked to describe."""

    def __init__(self) -> None:
        non_finite_schema = create_object({"float": {"enum": ["nan", "inf", "-inf"]}})
        self.definitions: dict[str, Schema] = {
            "float": create_union([{"type": "number"}, non_finite_schema]),
            "bytes": create_object({"bytes": {"type": "string"}}),
        }

    def describe_type(self, annotation: Any) -> Schema:
        origin, arguments = resolve_annotation(annotation)
        if origin is Any:
            return {}
        if origin in _JSON_TYPES:
            return {"type": _JSON_TYPES[origin]}
        if origin in (float, bytes):
            return create_reference(origin.__name__)
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin is Union:
            return create_union([self.describe_type(argument) for argument in arguments])
        if origin is tuple:
            return self._describe_tuple(arguments)
        if origin is Mapping:
            items = {"type": "object", "additionalProperties": self.describe_type(arguments[1])}
            return create_object({"map": items})
        if origin is np.ndarray:
            name = _ARRAY_NAMES[arguments[0]]
            description = f"The member arrays/NAME.npy, with a dtype kind in {arguments[0]!r}."
            self.definitions[name] = create_object(
                {"array": {"type": "string", "description": description}}
            )
            return create_reference(name)
        return self._describe_records(origin)

    def _describe_tuple(self, arguments: tuple[Any, ...]) -> Schema:
        if arguments[-1] is ...:
            return {"type": "array", "items": self.describe_type(arguments[0])}
        items = [self.describe_type(argument) for argument in arguments]
        return {"type": "array", "prefixItems": items, "items": False, "minItems": len(items)}

    def _describe_records(self, base: type) -> Schema:
        classes = find_record_classes(base)
        if not classes:
            raise TypeError(f"The annotation {base} matches no serializable class.")
        for type_id in classes.keys() - self.definitions.keys():
            definition = self.definitions.setdefault(type_id, {})  # First, since records recurse.
            fields = get_stored_fields(classes[type_id])
            content = create_object(
                {key: self._describe_field(field) for key, field in fields.items()},
                [key for key, field in fields.items() if field.is_required],
            )
            definition |= create_object({"type": {"const": type_id}, "fields": content})
        return create_union([create_reference(type_id) for type_id in sorted(classes)])

    def _describe_field(self, stored_field: StoredField) -> Schema:
        schema = self.describe_type(stored_field.annotation)
        if stored_field.field.default is not MISSING:
            schema["default"] = serialize(stored_field.field.default)[0]
        return schema


def build_schema() -> Schema:
    builder = SchemaBuilder()
    properties = {
        "format": {"const": FORMAT},
        "written_by": {"type": "string"},
        "content": builder.describe_type(Project | JournalEntry),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"project.json of an ssdesk project or recovery journal, format {FORMAT}",
        **create_object(properties),
        "$defs": dict(sorted(builder.definitions.items())),
    }


def format_json(value: Any, indent: str = "") -> str:
    """Indented JSON in which each value that fits takes one line."""
    text = json.dumps(value)
    if not isinstance(value, dict) or len(indent) + len(text) <= _LINE_LENGTH:
        return text
    scalars = {key: item for key, item in value.items() if not isinstance(item, dict)}
    lines = [json.dumps(scalars)[1:-1]] if scalars else []
    lines += [
        f"{json.dumps(key)}: {format_json(item, indent + '  ')}"
        for key, item in value.items()
        if key not in scalars
    ]
    return "{\n" + ",\n".join(f"{indent}  {line}" for line in lines) + f"\n{indent}}}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--print", action="store_true", help="write to standard output instead")
    text = format_json(build_schema()) + "\n"
    if parser.parse_args().print:
        sys.stdout.write(text)
    else:
        SCHEMA_PATH.write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
