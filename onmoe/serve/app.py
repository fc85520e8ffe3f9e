"""The routes."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from onmoe.errors import LimitError
from onmoe.runtime.requests import Malformed, Refused
from onmoe.serve import access, openapi
from onmoe.serve.metrics import Metrics
from onmoe.serve.service import Service

MOST_BYTES = 4 << 20
_STATUSES = {Malformed: 400, Refused: 422, LimitError: 413, OSError: 503}
_PAGE_HEADERS = {"x-frame-options": "DENY", "cache-control": "no-store"}
_encode = msgspec.json.Encoder(enc_hook=str).encode


def _json(content: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(_encode(content), status, headers, "application/json")


class App:
    """An ASGI application. The three routes that carry the load skip Starlette's routing."""

    def __init__(self, service: Service, token: str | None) -> None:
        self._service, self._token = service, token.encode() if token else None
        self._metrics = Metrics(service)
        self._posts = {
            f"/{route}": (kind, latency.observe)
            for kind, (route, latency) in enumerate(self._metrics.latencies.items())
        }
        routes = [
            Route("/", self._report),
            Route("/health", self._health),
            Route("/metrics", self._scrape),
            Route("/openapi.json", self._describe),
        ]
        handlers: Any = {HTTPException: lambda _, error: self._refusal(error)}
        self._others = Starlette(
            routes=routes, exception_handlers=handlers, lifespan=self._lifespan
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._others(scope, receive, send)
        began, headers = time.perf_counter(), dict(scope["headers"])
        try:
            access.check(headers, self._token)
            kind, observe = self._posts.get(scope["path"], (0, None))
            if observe:
                request = await _body(scope, headers, receive)
                reply = _encode(await self._service.reply(kind, request))
        except (HTTPException, Refused, LimitError, OSError) as error:
            return await self._refusal(error)(scope, receive, send)
        except ClientDisconnect:
            return
        if not observe:
            return await self._others(scope, receive, send)
        head = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": head})
        await send({"type": "http.response.body", "body": reply})
        observe(time.perf_counter() - began)

    def _refusal(self, error: Exception) -> Response:
        if not isinstance(error, HTTPException):
            status = next(s for kind, s in _STATUSES.items() if isinstance(error, kind))
            error = HTTPException(
                status, "the journal cannot be written: " * (status == 503) + str(error)
            )
        self._metrics.refusals.labels(error.status_code).inc()
        return _json(openapi.Error(error.detail[:1000]), error.status_code, error.headers)

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        stop = asyncio.Event()
        keeping = asyncio.create_task(self._service.keep_safe(stop))
        yield
        stop.set()
        await keeping

    async def _report(self, _: Request) -> Response:
        return HTMLResponse(await self._service.page.get(), headers=_PAGE_HEADERS)

    async def _health(self, _: Request) -> Response:
        job, troubles = self._service.job, self._service.troubles
        status = "; ".join(f"the {n} cannot be written: {why}" for n, why in troubles.items())
        health = openapi.Health(status or "ok", job.task, job.model.n_rows, job.model.n_pending)
        return _json(health, 503 if troubles else 200)

    async def _scrape(self, _: Request) -> Response:
        return Response(await self._metrics.text(), media_type=CONTENT_TYPE_LATEST)

    async def _describe(self, _: Request) -> Response:
        return _json(openapi.description(self._token is not None))


async def _body(scope: Scope, headers: dict[bytes, bytes], receive: Receive) -> bytes:
    if scope["method"] != "POST":
        raise HTTPException(405, f"{scope['path']} takes POST", {"allow": "POST"})
    # A web page cannot send this type to another site without asking it first.
    if not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
        raise HTTPException(415, "send 'Content-Type: application/json'")
    body, declared = b"", int(headers.get(b"content-length", 0))
    while declared <= MOST_BYTES >= len(body):
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MOST_BYTES:
            return body
    raise HTTPException(413, f"the request is larger than {MOST_BYTES >> 20} MB")
