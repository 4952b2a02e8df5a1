"""The Python packages that are installed on the controller."""

from functools import cache


@cache
def package_version(name: str) -> str:
    """Empty for a package that is not installed."""
    from importlib import metadata  # slow to import

    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""
