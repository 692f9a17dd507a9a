"""The JSON Schema of a case file, for editors. case.schema.json is its output."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from tracemine.models.case import Case


def case_schema() -> dict[str, Any]:
    schema = Case.model_json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect, **schema, "title": "A tracemine case"}


class _AsWritten(GenerateJsonSchema):
    """Adds the shorthands that the models' validators accept, and each field's docstring."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        full = super().function_before_schema(schema)
        match schema["function"]["function"].__name__:
            case "_listed":
                return {"anyOf": [full, full["items"], {"type": "null"}]}
            case "_spelt":
                return {"type": ["string", "number"]}
            case "_named":
                return {"anyOf": [full, {"type": "string"}]}
            case "from_chat":
                return {"anyOf": [full, {"type": "array", "items": {"required": ["role"]}}]}
        return full

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        model = super().model_schema(schema)
        for name, text in _docstrings(schema["cls"]).items():
            model["properties"][name]["description"] = text
        return model

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    # pydantic can do this, but only as each class is defined, which every command would pay for.
    found = {}
    for member in model.__mro__[: model.__mro__.index(BaseModel)]:
        [definition] = ast.parse(inspect.getsource(member)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = text
    return found
