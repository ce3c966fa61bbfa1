"""How a JSON twin answers. Each has its page's path under /api/v1, and the keys of the matching command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastapi.responses import JSONResponse

from bqkeep.model.errors import Problem
from bqkeep.model.jsonable import jsonable

PREFIX = "/api/v1"


@dataclass(frozen=True)
class Failure:
    problems: Sequence[Problem]


FAILURES: dict[int | str, dict[str, Any]] = {"default": {"model": Failure, "description": "A failure"}}


def answer(value: object, status: int = 200) -> JSONResponse:
    """Written by the code that writes --json; a route's `response_model` only describes it."""
    document = jsonable(value)
    return JSONResponse(document | {"problems": document.get("problems", [])}, status)


def completed(document: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI document, with what the routes do not declare: every answer's `problems`, and the token."""
    components = document["components"]
    schemas = components["schemas"]
    for path in document["paths"].values():
        for operation in path.values():
            for response in operation["responses"].values():
                schema = response["content"]["application/json"]["schema"]
                for choice in schema.get("anyOf", [schema]):
                    keys = schemas[choice["$ref"].rpartition("/")[2]]["properties"]
                    keys.setdefault("problems", schemas["Failure"]["properties"]["problems"])
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["paths"]["/healthz"]["get"]["security"] = []
    return document | {"security": [{"token": []}]}
