"""The process that `Workshop.call` starts: `python -m ...child MODULE FUNCTION`.

It talks through files in its working folder, because libraries print what they like.
"""

import sys
from importlib import import_module
from pathlib import Path

import msgspec

from ireebench_async.core.text import excerpt

REQUEST = "request.json"  # the function's arguments, by name
REPLY = "reply.json"  # what it returned
ERROR = "error.txt"  # or what it raised
PROGRESS = "progress.txt"  # how far it has come, which `Workshop.call` passes on
_LONGEST_ERROR = 900


def main(module: str, function: str) -> None:
    try:
        job = getattr(import_module(module), function)
        arguments = msgspec.json.decode(Path(REQUEST).read_bytes())
        Path(REPLY).write_bytes(msgspec.json.encode(job(**arguments)))
    except Exception as error:  # each library has its own kinds, and all mean "not with this file"
        Path(ERROR).write_text(excerpt(str(error), _LONGEST_ERROR) or type(error).__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
