"""IREE's own suites, whose JSON files are read as they are, and become tables like ours."""
