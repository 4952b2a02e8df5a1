"""Every instrument."""

from ireebench_async.instruments.base import Instrument
from ireebench_async.support.tables import load_table

# From the outermost to the one nearest the tool. The sensors are first, so that the work of the
# others counts as the launch's own, and not as other load.
_MODULES = (
    "sensors",
    "memory",
    "gpu",
)
INSTRUMENTS: dict[str, Instrument] = load_table(__package__, "INSTRUMENT", _MODULES)
