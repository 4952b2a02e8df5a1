"""Posting a night's verdict."""

import os
from collections.abc import Sequence

from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.status import Status
from ireebench_async.record.request import NightOptions
from ireebench_async.support.files import to_json
from ireebench_async.views import chat

_SECONDS = 20
_FORMAT_VARIABLE = "IREEBENCH_WEBHOOK_FORMAT"


def _chosen_format(options: NightOptions) -> str:
    return options.webhook_format or os.environ.get(_FORMAT_VARIABLE, "").strip().lower()


def check_webhook(options: NightOptions) -> None:
    """The URL is usually a secret, so no message repeats it."""
    if not options.webhook:
        return
    if not options.webhook.lower().startswith(("http://", "https://")):
        raise UsageError("the webhook's address must start with http:// or https://.")
    chosen = _chosen_format(options)
    if chosen and chosen not in chat.FORMATS:
        raise UsageError(
            f"{_FORMAT_VARIABLE}: no format '{chosen}'. {suggest(chosen, chat.FORMATS)}"
        )


async def post(options: NightOptions, whole: chat.Body, lines: Sequence[str]) -> str | None:
    """A chat service gets the lines, and any other receiver the whole. Returns what went wrong."""
    import httpx

    url = options.webhook or ""
    headers = {"content-type": "application/json"}
    try:
        service = _chosen_format(options) or chat.format_for(url)
        body = whole if service == chat.PLAIN_JSON else chat.chat_body(service, lines)
        async with httpx.AsyncClient(timeout=_SECONDS) as client:
            reply = await client.post(url, content=to_json(body), headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        return type(error).__name__
    return None if reply.is_success else f"HTTP {reply.status_code}"


async def post_no_night(options: NightOptions, run: str, why: str) -> None:
    """Otherwise a night that never ran would look like a quiet one."""
    headline = "The night did not run"
    whole: chat.Body = {
        "text": f"{headline}: {why}",
        "status": Status.FAILED,
        "headline": headline,
        "run": run,
        "confirmed": [],
        "improvements": [],
    }
    await post(options, whole, [f"ireebench: {headline}", why])
