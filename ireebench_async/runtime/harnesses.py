"""Every harness, by the name that a stored recipe gives it."""

from ireebench_async.runtime import iree
from ireebench_async.runtime.base import Harness

HARNESSES: dict[str, Harness] = {"iree": iree.HARNESS}
