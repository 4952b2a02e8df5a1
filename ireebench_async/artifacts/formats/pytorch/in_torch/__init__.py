"""What runs beside torch, in a Python that may be the user's own.

ireebench is not installed there. So this package imports only itself, the standard library, numpy
and torch's family, and must work on Python 3.10.
"""
