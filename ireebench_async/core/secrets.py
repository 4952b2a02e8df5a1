"""Telling what may be a secret: in an address, and in a device's environment."""

import re

HIDDEN = "<hidden>"
_URL = re.compile(
    r"(?P<scheme>\b[a-z][a-z0-9+]{1,9}://)(?P<login>[^\s/?#\"']*@)?"
    r"(?P<place>[^\s?\"']*)(?P<query>\?[^\s\"']*[^\s\"':,.;)])?"
)
_SECRET_NAME = re.compile(
    r"(?i)key|token|secret|pass|pwd|auth|cred|cookie|session|sig|private|licen"
)
# Numbers, one short word, paths, or GPUs.
_PLAIN_VALUE = re.compile(r"[\d,. :-]{0,24}|[A-Za-z_]{1,16}|[/~.$][\w/.:+$ -]*|(?:GPU|MIG)-[\w,-]+")


def without_secrets(text: str) -> str:
    """Each address in it loses its query, and its user and password."""
    if "://" not in text:
        return text
    return _URL.sub(r"\g<scheme>\g<place>", text)


def has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def looks_secret(name: str, value: str) -> bool:
    """In doubt it does: only a reader of `run.json` loses by that."""
    return has_secret_name(name) or not _PLAIN_VALUE.fullmatch(value)
