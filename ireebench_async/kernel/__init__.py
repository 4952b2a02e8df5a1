"""The workbench: a kernel's assembly, edited, run and profiled."""
