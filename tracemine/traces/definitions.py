"""Tool definitions in one spelling, whichever provider or framework wrote them."""

from collections.abc import Iterator
from typing import Any

from tracemine.models.prompt import ToolDefinition
from tracemine.text import decoded

_GROUPS = ("function_declarations", "functionDeclarations", "tools")
_WRAPPERS = ("function", "toolSpec", "custom")
_SCHEMAS = (
    *("parameters_json_schema", "parametersJsonSchema", "params_json_schema", "parameters", "input_schema"),
    *("inputSchema", "args_schema", "parameter_definitions", "inputs"),
)
_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}
_JSON_TYPES = {*_TYPES.values(), "null"}
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_SNAKE_CASE = {"any_of": "anyOf", "additional_properties": "additionalProperties", "defs": "$defs", "ref": "$ref"}
_NOT_JSON_SCHEMA = ("$schema", "nullable", "propertyOrdering", "property_ordering")


def read_definitions(tools: Any) -> tuple[ToolDefinition, ...]:
    """Return each named tool once. One that its provider hosts, such as a web search, becomes a plain function."""
    found: dict[str, ToolDefinition] = {}
    for tool in _each(tools):
        schema = _parameters(next(filter(None, map(tool.get, _SCHEMAS)), None))
        description = tool.get("description") if isinstance(tool.get("description"), str) else None
        if tool["name"] not in found or not found[tool["name"]].parameters:
            found[tool["name"]] = ToolDefinition(name=tool["name"], description=description or None, parameters=schema)
    return tuple(found.values())


def _each(tools: Any) -> Iterator[dict[str, Any]]:
    for tool in map(decoded, tools if isinstance(tools, list | tuple) else ()):
        if not isinstance(tool, dict):
            continue
        tool = next((tool[key] for key in _WRAPPERS if isinstance(tool.get(key), dict)), tool)
        if group := next(filter(None, map(tool.get, _GROUPS)), None):
            yield from _each(group)
        elif isinstance(tool.get("name"), str) and tool["name"]:
            yield tool


def _parameters(given: Any) -> dict[str, Any]:
    given = decoded(given)
    if not isinstance(given, dict):
        return {}
    given = next((inner for key in ("json", "jsonSchema") if _is_schema(inner := decoded(given.get(key)))), given)
    if not _is_schema(given):
        # Cohere and smolagents list the arguments with no object around them.
        fields = {name: field for name, field in given.items() if isinstance(field, dict)}
        required = [name for name, field in fields.items() if field.get("required", not field.get("nullable"))]
        given = {"type": "object", "properties": fields, "required": required}
    schema: dict[str, Any] = _schema(given)
    return schema


def _is_schema(value: Any) -> bool:
    marks = {"properties", "$ref", "anyOf", "oneOf", "allOf"}
    return isinstance(value, dict) and (isinstance(value.get("type"), str) or not marks.isdisjoint(value))


def _schema(node: Any) -> Any:
    """Return plain JSON Schema. Google's has capitals, snake case and a null for each keyword that is unset."""
    if not isinstance(node, dict):
        return list(map(_schema, node)) if isinstance(node, list) else node
    schema: dict[str, Any] = {}
    for spelt, value in node.items():
        key = _SNAKE_CASE.get(spelt, str(spelt))
        is_unset = value is None and key != "const"
        if is_unset or key in _NOT_JSON_SCHEMA or (key == "required" and not isinstance(value, list)):
            continue
        if key in _BY_NAME and isinstance(value, dict):
            schema[key] = {name: _schema(field) for name, field in value.items()}
        elif key == "type" and isinstance(value, str):
            word = value.lower().removeprefix("type.").partition("[")[0]
            if (kind := _TYPES.get(word, word)) in _JSON_TYPES:
                schema[key] = [kind, "null"] if node.get("nullable") else kind
        else:
            schema[key] = _schema(value) if key in _NESTED else value
    return schema
