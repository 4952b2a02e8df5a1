"""What is observed of a launch beside its own output. One file for each instrument."""
