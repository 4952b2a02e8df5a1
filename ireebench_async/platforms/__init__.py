"""What differs between operating systems. One file for each, and a line in `table.py`."""
