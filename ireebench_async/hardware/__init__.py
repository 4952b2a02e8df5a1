"""Reading what a machine says about its CPUs, GPUs and clocks, whatever its platform."""
