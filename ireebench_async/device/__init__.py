"""What a machine is, and holding it still."""
