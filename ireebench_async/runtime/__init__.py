"""What can be timed: a command out, samples in."""
