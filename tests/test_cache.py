"""Nothing is loaded from a cache that another user could have written."""

import os
import pickle
import sys

import pytest

from deductdb.cache import cache_file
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
