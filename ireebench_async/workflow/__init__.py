"""Jobs made of sweeps."""
