"""The job file's JSON Schema, which gives editors completion and help."""

import json
from typing import Any

from haulage.job.model import JobFile

_VARIABLE = {"type": "string", "pattern": r"\$\{\w+"}


def json_schema() -> str:
    schema = JobFile.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        section["properties"] = {name: _or_variable(key) for name, key in section["properties"].items()}
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Haulage job"}
    return json.dumps(header | schema | header, indent=2) + "\n"


def _or_variable(key: dict[str, Any]) -> dict[str, Any]:
    """`${NAME}` may stand for a number, a switch or a choice too."""
    notes = {name: key[name] for name in ("description", "default") if key.get(name) is not None}
    rule = {name: value for name, value in key.items() if name not in ("description", "default", "title")}
    choices = [choice for choice in rule.get("anyOf", [rule]) if choice != {"type": "null"}]
    strict = any(choice.get("type") in ("integer", "boolean") or "enum" in choice for choice in choices)
    choices += [_VARIABLE] if strict else []
    return notes | (choices[0] if len(choices) == 1 else {"anyOf": choices})
