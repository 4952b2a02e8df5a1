"""Posting a night's verdict."""

from ireebench_async.core.errors import UsageError
from ireebench_async.support.files import to_json

_SECONDS = 20


def check_webhook(url: str) -> None:
    """The URL is usually a secret, so no message repeats it."""
    if not url.lower().startswith(("http://", "https://")):
        raise UsageError("the webhook's address must start with http:// or https://.")


async def post(url: str, message: object) -> str | None:
    """Returns what went wrong."""
    import httpx

    headers = {"content-type": "application/json"}
    try:
        async with httpx.AsyncClient(timeout=_SECONDS) as client:
            reply = await client.post(url, content=to_json(message), headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return type(error).__name__
    return None if reply.is_success else f"HTTP {reply.status_code}"
