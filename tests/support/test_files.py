from pathlib import Path

import pytest

from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Interval
from ireebench_async.support.files import absolute, read_text, replacing, to_json, write_atomically


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    path = Path("new folder/file")
    write_atomically(path, "old")
    with pytest.raises(RuntimeError), replacing(path) as partial:
        partial.write_text("half")
        raise RuntimeError
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_a_write_goes_through_a_link():
    Path("link").symlink_to("target")
    write_atomically(Path("link"), b"data")
    assert Path("link").is_symlink()
    assert Path("target").read_bytes() == b"data"


def test_json_is_one_line_unless_it_is_indented():
    assert to_json(Interval(2, 1, 3)) == b'{"median":2,"low":1,"high":3}\n'
    assert to_json([1], indent=True) == b"[\n  1\n]\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_read_however_it_was_saved(encoding):
    Path("file").write_bytes("é\r\nb\rc\n".encode(encoding))
    assert read_text(Path("file")) == "é\nb\nc\n"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"ok\nM\xfcller", "line 2 is not UTF-8"), (b"x" * 11, "larger than the limit of 10 B")],
)
def test_a_file_that_is_no_small_text_is_refused(content, complaint):
    Path("file").write_bytes(content)
    with pytest.raises(UsageError, match=f"^file: {complaint}"):
        read_text(Path("file"), limit=10)


def test_a_missing_file_is_a_usage_error():
    with pytest.raises(UsageError, match="missing: cannot be read: No such file"):
        read_text(Path("missing"))


@pytest.mark.parametrize(
    ("path", "expected"), [("../m", "/suites/m"), ("~/m", "/home/me/m"), ("/m", "/m")]
)
def test_a_path_is_relative_to_its_base_or_to_home(monkeypatch, path, expected):
    monkeypatch.setenv("HOME", "/home/me")
    assert absolute(path, Path("/suites/nightly")) == expected
