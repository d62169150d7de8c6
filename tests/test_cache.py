"""The cache is bounded, and gives nothing that is damaged or that another user could write."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from deductdb import cache
from deductdb.cache import cache_file, key_of, read_entry, write_entry
from deductdb.syntax.parsers import load_parser

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "above" / "cache"
    monkeypatch.setenv("DEDUCTDB_CACHE", str(folder))
    return folder


def test_a_new_cache_is_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        path = cache_file("code")
    finally:
        os.umask(before)
    assert [each.stat().st_mode & 0o077 for each in (path, folder, folder.parent)] == [0, 0, 0]


@pytest.mark.parametrize(
    ("opened", "mode", "used"),
    [
        (".", 0o755, True),
        (".", 0o777, False),
        (".", 0o1777, False),
        ("..", 0o777, False),
        ("..", 0o1777, True),
    ],
)
def test_a_folder_is_used_only_if_others_cannot_change_it(folder, opened, mode, used):
    cache_file("code").write_text("kept")
    (folder / opened).chmod(mode)
    assert cache_file("code") == (folder / "code" if used else None)


@pytest.mark.skipif(
    sys.platform == "win32" or os.geteuid() != 0, reason="only root gives files away"
)
@pytest.mark.parametrize("owner", [(12345, 0), (0, 12345)])
def test_a_folder_of_another_user_or_a_shared_group_is_not_used(folder, owner):
    cache_file("code")
    os.chown(folder, *owner)
    folder.chmod(0o770 if owner[1] else 0o700)
    assert cache_file("code") is None


def test_a_link_is_not_followed(folder, tmp_path):
    (tmp_path / "other").write_text("other")
    folder.mkdir(0o700, parents=True)
    (folder / "code").symlink_to(tmp_path / "other")
    assert cache_file("code").read_text() == ""
    assert (tmp_path / "other").read_text() == "other"


@pytest.mark.parametrize("opened", ["folder", "file", None])
def test_a_pickle_is_loaded_only_from_a_private_file(folder, tmp_path, opened):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "loaded"),)

    load_parser("datalog.lark", start="program")
    (file,) = folder.iterdir()
    file.write_bytes(b"\n" + pickle.dumps(Marker()))
    if opened:
        (folder if opened == "folder" else file).chmod(0o777)
    assert load_parser("datalog.lark", start="program").parse("p :- q.")
    assert (tmp_path / "loaded").exists() == (opened is None)


@pytest.mark.parametrize(("mode", "used"), [(0o700, True), (0o777, False)])
def test_numba_uses_only_a_private_cache(tmp_path, monkeypatch, mode, used):
    kernels = pytest.importorskip("deductdb.markov.inference.kernels")
    tmp_path.chmod(mode)
    monkeypatch.setattr(kernels.numba.config, "CACHE_DIR", str(tmp_path))
    assert (kernels.kernel(lambda: 1).stats.cache_path is not None) == used


def test_a_key_tells_where_its_parts_end():
    assert key_of("ab", "c") != key_of("a", "bc")


@pytest.mark.parametrize("harm", [None, "cut", "empty", "changed", "moved", "file", "folder"])
def test_an_entry_is_read_only_if_whole_and_private(folder, harm):
    write_entry(key_of("other"), b"other")
    (other,) = folder.iterdir()
    write_entry(key_of("code"), b"some code")
    (file,) = set(folder.iterdir()) - {other}
    whole = file.read_bytes()
    damage = {"cut": whole[:-1], "empty": b"", "changed": whole[:-1] + b"!"}
    file.write_bytes(other.read_bytes() if harm == "moved" else damage.get(harm, whole))
    if harm in ("file", "folder"):
        (file if harm == "file" else folder).chmod(0o777)
    assert read_entry(key_of("code")) == (None if harm else b"some code")


def test_a_reader_never_misses_an_entry_that_is_being_written_again(folder):
    key, data = key_of("code"), bytes(200_000)

    def write_and_read(_):
        write_entry(key, data)
        return read_entry(key)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(40))) == {data}
    assert len(list(folder.iterdir())) == 1


def test_the_entries_that_went_unused_for_longest_are_deleted(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    cache_file("parser")
    for number in range(40):
        write_entry(key_of(str(number)), bytes(10_000))
        for file in folder.iterdir():
            os.utime(file, (0, file.stat().st_mtime - 86_400))
        assert read_entry(key_of("0"))
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 100_000
    assert read_entry(key_of("39"))
    assert (folder / "parser").exists()
