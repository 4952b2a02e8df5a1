"""One shared queue for many workstations, on Temporal. Needs the extra `lab`."""
