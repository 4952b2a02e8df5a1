"""A transformers model: `hf://OWNER/NAME[@REVISION]`, or a folder, which its config stands for."""

from pathlib import Path

import msgspec

from ireebench_async.artifacts import transformers_files
from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.formats.pytorch.base import PyTorchFormat
from ireebench_async.artifacts.hub import HUB_MODEL, repository_of, snapshot_of
from ireebench_async.artifacts.sources import fetch, is_remote
from ireebench_async.artifacts.transformers_files import CONFIG
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError

_WEIGHTS = (*transformers_files.SAFE_WEIGHTS, *transformers_files.PICKLED_WEIGHTS)


def _files_beside(config: Path) -> dict[str, Path]:
    folder = config.parent
    weights = next((name for name in _WEIGHTS if (folder / name).is_file()), None)
    if not weights:
        message = f"{folder} has no weights: neither model.safetensors nor pytorch_model.bin"
        raise CaseError(Cause.MISSING_FILE, message)
    names = [name for name in transformers_files.OTHER_CONFIGS if (folder / name).is_file()]
    names.append(weights)
    if transformers_files.is_index(weights):
        try:
            index = msgspec.json.decode((folder / weights).read_bytes())
            names += transformers_files.shards_in(index, weights)
        except ValueError as error:
            raise CaseError(Cause.IMPORT, f"cannot read {folder / weights}: {error}") from None
    return {name: folder / name for name in names}


class Transformers(PyTorchFormat):
    name = "transformers"
    is_one_file = False
    stands_for_its_folder = CONFIG
    packages = ("torch", "transformers")

    def claims(self, source: str) -> bool:
        if is_remote(source):
            return bool(HUB_MODEL.fullmatch(source))
        return source.rpartition("/")[2] == CONFIG

    @property
    def as_language_model(self) -> Format:
        from ireebench_async.artifacts.formats.decoder import DECODER  # which builds on this

        return DECODER

    @property
    def title(self) -> str:
        return "transformers models"

    def main_name(self, model: Model) -> str:
        return CONFIG

    def default_name(self, source: str) -> str:
        if repository := repository_of(source):
            return repository.partition("/")[2]
        return Path(source).parent.name

    def is_exported_at_its_sizes(self, model: Model) -> bool:
        """Its code branches on sizes, so an export for any size fails where one for these works."""
        return True

    async def open(self, workshop: Workshop, model: Model) -> Source:
        cache = workshop.cache
        if model.sha256:
            problem = f"{model.source} is several files, so sha256 cannot fix its content"
            raise CaseError(Cause.CHECKSUM, f"{problem}. On the hub, add @COMMIT")
        commit = None
        if is_remote(model.source):
            snapshot = await snapshot_of(workshop, model.source)
            commit = snapshot.commit
            files = {name: await fetch(workshop, file) for name, file in snapshot.files.items()}
            config = files.pop(CONFIG)
        else:
            config = Path(model.source)
            await cache.digest(config)  # which says so if it is missing
            files = _files_beside(config)
        digests = {name: await cache.digest(path) for name, path in files.items()}
        digest = digest_of(await cache.digest(config), digests)
        return Source(config, digest, files=files, revision=commit)


FORMAT: Format = Transformers()
