"""Where answers go, and in which format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from deductdb.analysis.hints import counted
from deductdb.errors import UsageError
from deductdb.files.exporting import (
    FILE_FORMATS,
    Exportable,
    answer_text,
    write_file,
    write_workbook,
)
from deductdb.files.formats.text_writers import TEXT_WRITERS, UNGUARDED_WRITERS, TextWriter
from deductdb.files.options import format_of
from deductdb.files.output_file import output_file
from deductdb.shell import terminal
from deductdb.shell.progress import Progress
from deductdb.shell.tables import aligned_table, markdown_table

WRITERS: Mapping[str, TextWriter] = {
    **TEXT_WRITERS,
    "table": aligned_table,
    "markdown": markdown_table,
}


def format_named_by(path: str | None) -> str | None:
    ending = format_of(Path(path or ""))
    return ending if ending in (*WRITERS, *FILE_FORMATS) else None


class Output:
    """Standard output or a file. The first write replaces the file, and later ones add to it."""

    def __init__(self, path: str | None = None, formula_guard: bool = True) -> None:
        self.path = path
        self.formula_guard = formula_guard
        self._used = False
        self._sheets: list[Exportable] = []

    def text(self, text: str) -> None:
        named = format_named_by(self.path)
        if named in FILE_FORMATS and named != "dot":  # Plans and proofs come as DOT too.
            raise UsageError(f"{self.path} can take only an answer, not text")
        self._write([text if text.endswith("\n") else f"{text}\n"])

    def answers(self, answers: Sequence[Exportable], output_format: str) -> None:
        if self.path or terminal.writes_to_file():
            rows = counted(sum(map(len, answers)), "row")
            with Progress().working(f"writing {rows}"):
                self._answers(answers, output_format)
        else:  # The rows show the progress themselves, here or in a pager.
            self._answers(answers, output_format)

    def _answers(self, answers: Sequence[Exportable], output_format: str) -> None:
        if output_format not in FILE_FORMATS:
            writers = WRITERS if self.formula_guard else {**WRITERS, **UNGUARDED_WRITERS}
            self._write(_answers_text(answers, output_format, writers[output_format]))
        elif self.path and output_format == "xlsx":
            # A workbook cannot be appended to, and must be whole after each answer.
            write_workbook(Path(self.path), [*self._sheets, *answers])
            self._sheets += answers
        elif self.path and len(answers) == 1 and not self._used:
            write_file(self.path, answers[0], output_format)
            self._used = True
        else:
            raise UsageError(
                f"{self.path} can hold only one answer", hint="write each to a file of its own"
            )

    def _write(self, pieces: Iterable[str]) -> None:
        if self.path is None:
            terminal.write(pieces)
            return
        with output_file(Path(self.path), append=self._used) as file:
            file.writelines(map(str.encode, pieces))
        self._used = True


def _answers_text(
    answers: Sequence[Exportable], output_format: str, writer: TextWriter
) -> Iterator[str]:
    for number, answer in enumerate(answers):
        if number and output_format not in ("json", "jsonl"):
            yield "\n"
        yield from answer_text(answer, writer)
