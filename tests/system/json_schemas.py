"""Checks a document against its file in schemas/."""

import functools
import json

from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from testbed import REPOSITORY

SCHEMAS = REPOSITORY / "schemas"


def _closed(schema):
    """Users must ignore fields that a schema lacks. Here such a field is an error, since it would be undocumented."""
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


@functools.cache
def _registry():
    loaded = {path.name: json.loads(path.read_text(), object_hook=_closed) for path in SCHEMAS.iterdir()}
    for schema in loaded.values():
        Draft202012Validator.check_schema(schema)
    return Registry().with_resources((name, Resource.from_contents(schema)) for name, schema in loaded.items())


def checked(name, text):
    """Parses a command's output, and returns it if it has just the fields of the schema `name`."""
    document = json.loads(text)
    Draft202012Validator({"$ref": f"{name}.json"}, registry=_registry()).validate(document)
    return document
