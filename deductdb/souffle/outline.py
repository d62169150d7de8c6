"""What a run needs to know of a program besides its rules, which the cache keeps.

With that and a kept plan, a program that has run before is only preprocessed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from functools import cached_property

from deductdb.analysis.variables import signed_atoms
from deductdb.cache import key_of
from deductdb.immutable import immutable
from deductdb.pickles import read_object, write_object
from deductdb.souffle.io.channels import ignored_parameters
from deductdb.souffle.parser.statements import SouffleProgram
from deductdb.souffle.preprocessor.expansion import ExpandedText
from deductdb.souffle.translation.functors import malformed_patterns


@immutable
class ProgramOutline:
    program: SouffleProgram
    """Without its rules."""
    reads: Mapping[str, Set[str]]
    """The relations that the rules of each relation read."""
    warnings: list[str]


class ProgramText:
    """A program that is parsed only if its outline is not in the cache, or its rules are needed."""

    def __init__(self, expanded: ExpandedText, pragmas: Mapping[str, str]) -> None:
        """These `pragmas` override the program's own."""
        self._expanded, self._pragmas = expanded, pragmas
        sources = (part for each in expanded.sources() for part in (each.name, each.text))
        self.key = key_of("souffle", repr((pragmas, expanded.warnings)), expanded.text(), *sources)
        kept: ProgramOutline | None = read_object(self.key)
        self.is_kept = kept is not None
        self.outline = kept or _outline(self.parsed)

    @cached_property
    def parsed(self) -> SouffleProgram:
        from deductdb.souffle.parser.reader import parse_expanded

        program = parse_expanded(self._expanded)
        program.pragmas.update(self._pragmas)
        return program

    def keep(self) -> None:
        write_object(self.key, self.outline)


def _outline(program: SouffleProgram) -> ProgramOutline:
    reads: defaultdict[str, set[str]] = defaultdict(set)
    for rule in program.rules:
        for atom, _ in signed_atoms((*rule.body, *rule.aggregates.values())):
            for head in rule.heads:
                reads[head.predicate].add(atom.predicate)
    return ProgramOutline(replace(program, rules=[]), reads, list(_warnings(program)))


def _warnings(program: SouffleProgram) -> Iterator[str]:
    yield from program.warnings
    for place in malformed_patterns(program) if "match" in program.functions else ():
        yield f"{place}: this pattern is malformed, so its test never holds"
    for key, place in ignored_parameters(program.directives):
        yield f"{place}: there is no parameter {key}, so it has no effect"
