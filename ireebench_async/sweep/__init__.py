"""The task group that measures."""
