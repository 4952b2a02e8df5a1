"""Values that a release gave. A file is recorded once, from that release, and never again."""

import json
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored/format1"
MODELS = STORED / "models"
# Scripts that report a fixed time. Unlike a compiled tool's, their bytes never differ.
FIXED_TOOLS = str(STORED / "fixed-tools")


def golden(name, today):
    """The stored value. One that is new is recorded from `today`, and fails this once."""
    path = Path(__file__).with_name("golden") / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(today, indent=1, sort_keys=True) + "\n")
        pytest.fail(f"recorded {path}. Check it, and commit it.")
    return json.loads(path.read_text())


def assert_same(name, today):
    assert json.loads(json.dumps(today)) == golden(name, today)


def assert_nothing_lost(name, today):
    """For a table of lists, to which later releases may add."""
    lost = {
        topic: [item for item in items if item not in today.get(topic, [])]
        for topic, items in golden(name, today).items()
    }
    assert {topic: items for topic, items in lost.items() if items} == {}
