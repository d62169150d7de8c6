"""How the client asks the workers to act. Each request is a barrier, so it sends few of them."""

import io
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from deductdb.algebra import walk
from deductdb.algebra.partitioning.pipelines import after, chain
from deductdb.algebra.plan import Operator, Project, Unit
from deductdb.errors import Error, LimitError, Source
from deductdb.execution.cluster.partition import Operation, Reply


@dataclass(frozen=True, slots=True)
class Traffic:
    """What the workers have done, in all."""

    derived: int = 0
    tuples: int = 0
    size: int = 0
    """The bytes in which those tuples went from one worker to another."""

    def __sub__(self, earlier: "Traffic") -> "Traffic":
        return Traffic(
            self.derived - earlier.derived, self.tuples - earlier.tuples, self.size - earlier.size
        )

    def __add__(self, other: "Traffic") -> "Traffic":
        return Traffic(
            self.derived + other.derived, self.tuples + other.tuples, self.size + other.size
        )


class Partitions(ABC):
    """The client's handle on one `Partition` on each worker."""

    def __init__(self, addresses: Sequence[str]) -> None:
        self.addresses = addresses
        self.on_wait: Callable[[], None] = lambda: None
        self.traffic = Traffic()
        self.barriers = 0
        self.compile_seconds = 0.0
        """Those of the slowest worker in each request."""
        self.failed = False
        """An expression may have failed on some worker."""
        self._posted: list[Operation] = []
        self._numbers = count(1)
        self._sources: dict[Source, int] = {}

    @abstractmethod
    def _deliver(self, requests: Mapping[bytes, Sequence[int]]) -> dict[int, Reply | Error]:
        """Has each pickled request served by the workers that are listed for it."""

    @abstractmethod
    def close(self) -> None:
        """Frees the partitions, and stops what they are doing."""

    @abstractmethod
    def keep_for(self, answer: object) -> None:
        """Keeps the workers for as long as an answer whose rows they hold."""

    def __len__(self) -> int:
        return len(self.addresses)

    def post(self, method: Callable[..., Any], *arguments: Any) -> None:
        """Has all workers run a method of `Partition` at the start of the next request."""
        self._posted.append((method, arguments))

    def flush(self) -> list[Sequence[Any]]:
        """Gives each worker's results for all that was posted."""
        if not self._posted:
            return []
        posted, self._posted = self._posted, []
        return self._request({self._pickled(next(self._numbers), posted): range(len(self))})

    def call(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        self.post(method, *arguments)
        return [results[-1] for results in self.flush()]

    def call_each(self, method: Callable[..., Any], arguments: Mapping[int, Any]) -> list[Any]:
        """Runs a method on some workers, each with arguments of its own."""
        if len(arguments) < len(self):
            self.flush()
        posted, self._posted, number = self._posted, [], next(self._numbers)
        requests: dict[bytes, list[int]] = {}
        for worker, own in arguments.items():
            requests.setdefault(self._pickled(number, [*posted, (method, own)]), []).append(worker)
        return [results[-1] for results in self._request(requests)]

    def _request(self, requests: Mapping[bytes, Sequence[int]]) -> list[Sequence[Any]]:
        self.barriers += 1
        replies = []
        for worker, reply in sorted(self._deliver(requests).items()):
            if isinstance(reply, Error):
                raise self._restored(reply, self.addresses[worker])
            self.traffic += Traffic(reply.derived, reply.tuples_sent, reply.bytes_sent)
            self.failed |= reply.failed
            replies.append(reply)
        self.compile_seconds += max(each.compile_seconds for each in replies)
        return [each.results for each in replies]

    def _pickled(self, number: int, operations: Sequence[Operation]) -> bytes:
        file = io.BytesIO()
        pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = {Source: self._numbered, Project: _flattened}
        pickler.dump((number, operations))
        return file.getvalue()

    def _numbered(self, source: Source) -> tuple[Any, ...]:
        """A program's text may be megabytes long, so only a number for it travels."""
        return Source, (str(self._sources.setdefault(source, len(self._sources))), "")

    def _restored(self, error: Error, address: str) -> Error:
        position = error.position
        if position:
            position = replace(position, source=list(self._sources)[int(position.source.name)])
        if isinstance(error, LimitError) and error.message.startswith("ran out of memory"):
            hint = "use more workers, or give each more memory"
            return LimitError(f"{error.message}, on the worker at {address}", position, hint)
        return type(error)(error.message, position, error.hint)


def _flattened(branch: Project) -> tuple[Any, ...]:
    """Pickle would recurse along a pipeline, which may be hundreds deep."""
    stages = [after(each, Unit()) for each in walk.pipeline(branch.input)]
    rest = branch.outputs, branch.position, branch.cost, branch.replan, branch.prefixes
    return _unflattened, (stages, *rest)


def _unflattened(stages: Sequence[Operator], *rest: Any) -> Project:
    return Project(chain(stages), *rest)
