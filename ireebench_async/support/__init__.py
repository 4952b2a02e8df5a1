"""Files, processes and concurrency helpers for the controller."""
