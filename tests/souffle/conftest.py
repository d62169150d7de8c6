import shutil
import subprocess

import pytest

from deductdb.shell.main import main


class Folder:
    """Runs programs in a folder of their own, as a user would."""

    def __init__(self, path, capsys):
        self.path, self._capsys = path, capsys

    def write(self, name, content):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def output(self, text, *flags):
        status, printed = self._run(text, flags)
        assert not status, printed.err
        return printed.out

    def warnings(self, text, *flags):
        status, printed = self._run(text, flags)
        assert not status, printed.err
        return printed.err

    def error(self, text, *flags):
        status, printed = self._run(text, flags)
        assert (status, printed.out) == (1, "")
        return printed.err

    def _run(self, text, flags):
        self.write("p.dl", text)
        return main(["souffle", "p.dl", *flags]), self._capsys.readouterr()

    def peer_output(self, text, *flags):
        if not shutil.which("souffle"):
            pytest.skip("souffle is not installed")
        self.write("p.dl", text)
        command = ["souffle", "-w", "p.dl", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path, capsys)
