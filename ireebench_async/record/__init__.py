"""What is kept: run folders and the history."""
