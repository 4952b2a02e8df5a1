"""From a model file to everything that a launch needs."""
