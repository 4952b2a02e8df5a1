"""Further packages, from wheels that were fetched for one model."""

import sys
import zipfile
from collections.abc import Sequence

import torch

_FOLDER = "site"
_OPERATORS = ("nms", "qnms")  # torchvision describes these whether or not it could load them
_SCHEMA = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"


def import_torchvision() -> None:
    """Its compiled operators may be for another build of torch. timm's models use none of them."""
    try:
        import torchvision
    except RuntimeError:
        for name in [name for name in sys.modules if name.startswith("torchvision")]:
            del sys.modules[name]
        for operator in _OPERATORS:
            torch.library.define(f"torchvision::{operator}", _SCHEMA)
        import torchvision  # noqa: F401


def add(wheels: Sequence[str]) -> None:
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(_FOLDER)
    sys.path.insert(0, _FOLDER)
    import_torchvision()
