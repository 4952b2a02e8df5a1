"""Jobs that talk to Hugging Face. In a process of their own, since its client's retries cannot be
cancelled.
"""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.constants import ENDPOINT

from ireebench_async.artifacts import transformers_files
from ireebench_async.artifacts.child import PROGRESS
from ireebench_async.core.limits import MAX_MODEL_BYTES
from ireebench_async.core.text import progress, size
from ireebench_async.support.files import write_atomically

_SECONDS_BETWEEN_LOOKS = 0.5
_TOKEN = "set HF_TOKEN, or run `hf auth login`"


def _refusal(error: errors.HfHubHTTPError, file: str, revision: str | None) -> str:
    """The hub hides whether a repository is missing or private, and a mirror hides still more."""
    status = error.response.status_code
    if isinstance(error, errors.GatedRepoError):
        return f"it is gated. Accept its terms on its page, and {_TOKEN}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"it has no revision '{revision}'"
    if isinstance(error, errors.EntryNotFoundError):
        return f"it has no file {file}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"there is no such repository, or it is private. Check its name, or {_TOKEN}"
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return f"it is missing, private or gated (HTTP {status}). Check its name, or {_TOKEN}"
    if status == HTTPStatus.NOT_FOUND:
        return f"there is no such repository, revision or file {file} (HTTP {status})"
    return f"the hub answered HTTP {status}"


class _Repository:
    def __init__(self, kind: str | None, name: str, revision: str | None, hub: str) -> None:
        if not getproxies():
            # Offline this fails at once, where the client would retry for half a minute.
            socket.getaddrinfo(urlsplit(ENDPOINT).hostname, None)
        self._kind = kind
        self._name = name
        self._hub = hub
        self.revision = revision and unquote(revision)  # as in refs%2Fpr%2F3

    def _metadata(self, file: str) -> huggingface_hub.HfFileMetadata:
        url = huggingface_hub.hf_hub_url(
            self._name, file, repo_type=self._kind, revision=self.revision
        )
        return huggingface_hub.get_hf_file_metadata(url)

    def has(self, file: str) -> bool:
        try:
            self._metadata(file)
        except errors.HfHubHTTPError as error:
            if error.response.status_code == HTTPStatus.NOT_FOUND:
                return False
            raise ValueError(_refusal(error, file, self.revision)) from None
        return True

    def size_of(self, file: str) -> int:
        try:
            return self._metadata(file).size or 0
        except errors.HfHubHTTPError as error:
            raise ValueError(_refusal(error, file, self.revision)) from None

    def _partial_files(self) -> set[Path]:
        folder = f"{self._kind or 'model'}s--{self._name.replace('/', '--')}"
        return set(Path(self._hub, folder, "blobs").glob("*.incomplete"))

    @contextmanager
    def _showing_progress(self, file: str, total: int) -> Iterator[None]:
        """By the growth of the client's partial file, since its own bar needs a terminal."""
        ended = threading.Event()
        abandoned = self._partial_files()

        def watch() -> None:
            while not ended.wait(_SECONDS_BETWEEN_LOOKS):
                with suppress(OSError):  # it has just been renamed
                    partial = self._partial_files() - abandoned or abandoned
                    done = max((path.stat().st_size for path in partial), default=0)
                    so_far = f"downloading {self._name}/{file}: {progress(done, total)}"
                    write_atomically(Path(PROGRESS), so_far)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def download(self, file: str) -> Path:
        total = self.size_of(file)
        _check_size(total)
        with self._showing_progress(file, total):
            path = huggingface_hub.hf_hub_download(
                self._name, file, repo_type=self._kind, revision=self.revision, cache_dir=self._hub
            )
        return Path(path)


def _check_size(total: int) -> None:
    if total > MAX_MODEL_BYTES:
        raise ValueError(f"it has {size(total)}, and the limit is {size(MAX_MODEL_BYTES)}")


def download_from_hub(
    kind: str | None, repo: str, revision: str | None, file: str, hub: str
) -> str:
    return str(_Repository(kind, repo, revision, hub).download(file))


def download_model(repo: str, revision: str | None, hub: str) -> dict[str, str]:
    """A transformers model's configs and safetensors, by name, all from one commit."""
    repository = _Repository(None, repo, revision, hub)
    config = repository.download(transformers_files.CONFIG)
    repository.revision = config.parent.name  # the client names this folder after the commit
    names = list(filter(repository.has, transformers_files.OTHER_CONFIGS))
    weights = next(filter(repository.has, transformers_files.SAFE_WEIGHTS), None)
    if not weights:
        raise ValueError(
            "it has no model.safetensors, and no other weights are loaded from the hub, since "
            "they can run code. For a file in it, write hf://OWNER/NAME/FILE"
        )
    names.append(weights)
    if transformers_files.is_index(weights):
        index = json.loads(repository.download(weights).read_bytes())
        names += transformers_files.shards_in(index, weights)
    _check_size(sum(map(repository.size_of, names)))
    return {config.name: str(config)} | {name: str(repository.download(name)) for name in names}
