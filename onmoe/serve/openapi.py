"""The OpenAPI description, from the types that requests are checked against."""

from typing import Any

import msgspec

import onmoe
from onmoe.runtime.requests import KINDS, MOST_ITEMS, Predict, Prediction, Receipt


class Health(msgspec.Struct):
    """`status` is "ok", or what cannot be written."""

    status: str
    task: str
    rows: int
    pending: int


class Error(msgspec.Struct):
    """Why a request was refused."""

    error: str


def description(has_token: bool) -> dict[str, Any]:
    types = [*KINDS, Prediction, Receipt, Health, Error]
    references, schemas = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    of = dict(zip(types, references, strict=True))

    def one_or_list(kind: type) -> dict[str, Any]:
        listed = {"type": "array", "items": of[kind], "maxItems": MOST_ITEMS}
        return {"application/json": {"schema": {"oneOf": [of[kind], listed]}}}

    def operation(summary: str | None, content: Any) -> dict[str, Any]:
        refusal = {"description": "Refused", "content": {"application/json": {"schema": of[Error]}}}
        responses = {"200": {"description": "Done", "content": content}, "4XX": refusal}
        return {
            "summary": summary,
            "responses": responses | {"503": {"description": "The disk fails"}},
        }

    paths = {
        f"/{kind.__name__.lower()}": {
            "post": operation(kind.__doc__, one_or_list(Prediction if kind is Predict else Receipt))
            | {"requestBody": {"required": True, "content": one_or_list(kind)}}
        }
        for kind in KINDS
    }
    for path, summary, content in [
        (
            "/health",
            "Whether it can keep what it is given.",
            {"application/json": {"schema": of[Health]}},
        ),
        ("/metrics", "Prometheus metrics.", {"text/plain": {}}),
        ("/", "The live report.", {"text/html": {}}),
    ]:
        paths[path] = {"get": operation(summary, content)}
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "onmoe", "version": onmoe.__version__},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": bearer},
        "security": [{"token": []}] * has_token,
    }
