"""What to run: suite files and the plan."""
