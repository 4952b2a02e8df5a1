"""ireebench. The public Python API is `ireebench_async.api`; every other module is private."""

__version__ = "0.1.0"
