"""The shared vocabulary. Nothing here does I/O."""
