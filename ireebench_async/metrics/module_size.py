"""The size of what the runtime loads: a compiled module, or the model's own files."""

from ireebench_async.core.provenance import MODULE_BYTES
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.sizes import Size


class ModuleSize(Size):
    name = MODULE_BYTES
    title = "module size"
    least_change = 1024  # a longer name or one more check adds as much to a small module
    is_exact = True


METRIC: Metric = ModuleSize()
