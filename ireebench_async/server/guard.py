"""Who may ask, and who may change things.

Loopback does not keep out other users of the machine, nor a web page whose name is pointed at it.
So Host and Origin are checked, and a write needs the token.
"""

import hashlib
import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_READING = ("GET", "HEAD")
_COOKIE_SECONDS = 30 * 24 * 3600
_HEADERS = {
    # Plotly writes its styles inline.
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
_USE_THE_TOKEN = (
    "Open the address that `ireebench serve` printed, "
    "or send its token as `Authorization: Bearer TOKEN`."
)


def is_loopback(host: str) -> bool:
    address = _address(host)
    if address:
        return address.is_loopback
    return host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host_name(request: Request) -> str:
    header = request.headers.get("host", "")
    try:
        parts = urlsplit(f"//{header}")
    except ValueError:
        return ""
    if parts.netloc != header or "@" in header:
        return ""
    return parts.hostname or ""


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


@dataclass(frozen=True)
class Rules:
    token: str
    names: Collection[str] = ()  # that it is reached by, beside loopback's
    is_exposed: bool = False  # other machines can reach it
    is_read_only: bool = False

    def _digest(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), hashlib.sha256).hexdigest()

    @property
    def cookie(self) -> tuple[str, str]:
        """It only reads, since a browser sends a cookie to every port of the machine."""
        return f"ireebench-{self._digest('name')[:8]}", self._digest("reading")

    def has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_same(given, self.token):
            return True
        return _is_same(request.query_params.get("token", ""), self.token)

    def _may_read(self, request: Request) -> bool:
        if not self.is_exposed or self.has_token(request):
            return True
        name, value = self.cookie
        return _is_same(request.cookies.get(name, ""), value)

    def _knows_host(self, host: str) -> bool:
        # An address, unlike a name, cannot be pointed elsewhere.
        return is_loopback(host) or host in self.names or (self.is_exposed and bool(_address(host)))

    def refusal(self, request: Request) -> tuple[int, str] | None:
        if not self._knows_host(_host_name(request)):
            return 400, "this server does not go by that name. Start it with --allow-host NAME."
        host = request.headers["host"]
        # https is for a proxy in front.
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return 403, "requests from other sites' pages are refused."
        if not self._may_read(request):
            return 401, f"this server needs its token. {_USE_THE_TOKEN}"
        if request.method in _READING:
            return None
        if self.is_read_only:
            return 403, "this server was started with --read-only."
        if not self.has_token(request):
            return 401, f"a change needs the token. {_USE_THE_TOKEN}"
        kind = request.headers.get("content-type", "").partition(";")[0]
        if kind.strip().lower() != "application/json":
            return 415, "send JSON, with `Content-Type: application/json`."
        return None


class Guard:
    def __init__(self, app: ASGIApp, rules: Rules) -> None:
        self._app = app
        self._rules = rules

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        rules = self._rules

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if rules.is_exposed and rules.has_token(request):
                    flags = f"Path=/; HttpOnly; SameSite=Lax; Max-Age={_COOKIE_SECONDS}"
                    headers.append("set-cookie", f"{'='.join(rules.cookie)}; {flags}")
            await send(message)

        app = self._app
        if refusal := rules.refusal(request):
            status, why = refusal
            app = JSONResponse({"error": why}, status)
        await app(scope, receive, send_with_headers)
