"""IREE's retired benchmark scripts: their configs and result files, translated at the edge."""
