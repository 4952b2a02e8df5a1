"""The search for a model's fastest build: what may be tried, in what order, and for how long."""
