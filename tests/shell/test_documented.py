"""Every command and option has its place in the manual."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from deductdb.files.options import FileOptions
from deductdb.shell.arguments import COMMANDS, OWN_PARSERS, build_parser
from deductdb.shell.flags import FILE_FLAGS
from deductdb.shell.repl import registry
from deductdb.shell.repl.commands import SETTING_WORDS

DOCS = Path(__file__).resolve().parents[2] / "docs"


def missing(names, page):
    """The names that no row of the page's tables has as code."""
    rows = re.findall(r"^\|.*", (DOCS / page).read_text(encoding="utf-8"), re.M)
    code = " ".join(re.findall("`(.*?)`", "\n".join(rows))).replace("\\|", "|")
    return [n for n in names if not re.search(rf"(?<![\w-]){re.escape(n)}(?![\w-])", code)]


@pytest.mark.parametrize("command", [None, *COMMANDS])
def test_options(command):
    actions = build_parser(command)._actions
    flags = {flag for action in actions for flag in action.option_strings} - FILE_FLAGS.keys()
    choices = {choice for action in actions for choice in action.choices or ()}
    assert missing(flags | choices, "cli.md") == []


def test_commands():
    assert missing([f"deductdb {name}" for name in COMMANDS | OWN_PARSERS], "cli.md") == []


def test_file_options():
    names = {field.name for field in fields(FileOptions)}
    assert missing([*FILE_FLAGS, *names], "files.md") == []
    assert {flag[2:].removeprefix("no-").replace("-", "_") for flag in FILE_FLAGS} == names


def test_repl_commands_and_settings():
    usages = [command.usage for command in registry.COMMANDS.values()]
    assert missing([*usages, *SETTING_WORDS], "repl.md") == []


def test_an_omission_is_noticed():
    assert missing(["--db", "--d", "--absent"], "cli.md") == ["--d", "--absent"]
