"""Where a device's power can be read. Each source is a file, and `table.py` has their order."""
