"""Holding a machine still, and running tools on it."""
