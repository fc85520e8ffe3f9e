"""Who may talk to the service: local programs, or whoever has the token, and never a web page."""

import base64
import contextlib
import hmac
import re

from starlette.exceptions import HTTPException

SHORTEST_TOKEN = 16
_IS_LOOPBACK = re.compile(rb"(?:localhost\.?|127(?:\.\d+){3}|\[::1\])(?::\d+)?", re.I).fullmatch


def check(headers: dict[bytes, bytes], token: bytes | None) -> None:
    """Refuse a request with 401 or 403."""
    # A browser says where a request comes from. Only following a link to the report is harmless.
    site = headers.get(b"sec-fetch-site", b"none")
    is_link = site in (b"none", b"same-origin") or headers.get(b"sec-fetch-dest") == b"document"
    if b"origin" in headers or not is_link:
        raise HTTPException(403, "web pages may not use this service")
    if token is None:
        # A page whose own name has been made to lead here still sends that name.
        if not _IS_LOOPBACK(headers.get(b"host", b"localhost")):
            raise HTTPException(403, "without a token, the Host must be localhost or its address")
    elif not hmac.compare_digest(_token_in(headers.get(b"authorization", b"")), token):
        challenge = {"www-authenticate": 'Basic realm="onmoe", Bearer realm="onmoe"'}
        raise HTTPException(401, "send the token as 'Authorization: Bearer TOKEN'", challenge)


def _token_in(authorization: bytes) -> bytes:
    """A browser can send it only as a password."""
    scheme, _, given = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip() if scheme.lower() == b"bearer" else b""
