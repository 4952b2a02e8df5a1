"""Bounds far above real use, so that a mistake is refused at once."""

MAX_CONFIG_BYTES = 8 << 20
MAX_SUITE_FILES = 10_000  # in a folder of IREE's tests
MAX_MODEL_BYTES = 64 << 30
MAX_INPUT_BYTES = 4 << 30
MAX_DEVICES = 2_000
MAX_CASES = 1_000_000
MAX_LAUNCHES = 10_000
MAX_REPETITIONS = 1_000
MAX_CPU_NUMBER = 8_191
MAX_KEY_PARTS = 32
MAX_NUMBER = 10**18  # every stored number fits 64 bits
MAX_CHOICES = 1000  # in a space for `tune`, with its recipes
