"""The files of a transformers model that are read. None of them is code."""

from pathlib import PurePosixPath

CONFIG = "config.json"
OTHER_CONFIGS = ("preprocessor_config.json", "processor_config.json")
# In the order in which transformers prefers them.
SAFE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
PICKLED_WEIGHTS = ("pytorch_model.bin", "pytorch_model.bin.index.json")
_INDEX = ".index.json"


def is_index(name: str) -> bool:
    return name.endswith(_INDEX)


def shards_in(index: object, index_name: str) -> list[str]:
    """Raises `ValueError`. An index of safetensors could otherwise name a pickle, anywhere."""
    weight_map = index.get("weight_map") if isinstance(index, dict) else None
    if not weight_map or not isinstance(weight_map, dict):
        raise ValueError(f"its {index_name} names no files")
    ending = PurePosixPath(index_name.removesuffix(_INDEX)).suffix
    shards = sorted(set(map(str, weight_map.values())))
    for shard in shards:
        if "/" in shard or not shard.endswith(ending):
            raise ValueError(f"its {index_name} names {shard}, which is no {ending} file beside it")
    return shards
