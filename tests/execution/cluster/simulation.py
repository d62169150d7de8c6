"""A cluster without Dask: its partitions take turns in this process, and all is still pickled."""

import pickle
from dataclasses import replace

from deductdb.errors import Error
from deductdb.execution.cluster.executor import ClusterExecutor
from deductdb.execution.cluster.partition import Partition
from deductdb.execution.cluster.requests import Partitions
from deductdb.execution.context import Context


def carried(value):
    return pickle.loads(pickle.dumps(value))


class Wire:
    def __init__(self, number, workers, mailboxes):
        self.number, self.workers, self._mailboxes = number, workers, mailboxes

    def send(self, worker, *parcel):
        self._mailboxes[worker].deliver(*carried(parcel))

    def flush(self):
        pass


class SimulatedPartitions(Partitions):
    def __init__(self, workers, small, context):
        super().__init__([f"worker{number}" for number in range(workers)])
        options = replace(context.options, threads=context.options.threads or 1)
        own, mailboxes = Context(options, carried(dict(context.parameters))), []
        self.partitions = [
            Partition(small, own, Wire(number, workers, mailboxes)) for number in range(workers)
        ]
        mailboxes += (each.mailbox for each in self.partitions)

    def _deliver(self, requests):
        self.on_wait()
        turns = [(worker, request) for request, workers in requests.items() for worker in workers]
        # On a real cluster any worker may be ahead of the others.
        turns.sort(reverse=self.barriers % 3 == 0)
        return {worker: self._serve(worker, request) for worker, request in turns}

    def _serve(self, worker, request):
        try:
            return carried(self.partitions[worker].serve(*pickle.loads(request)))
        except Error as error:
            return type(error)(error.message, error.position, error.hint)

    def keep_for(self, answer):
        pass

    def close(self):
        self.partitions = []


def simulate(monkeypatch):
    """Makes `cluster=N` mean N partitions in this process."""
    monkeypatch.setattr(
        ClusterExecutor,
        "_open",
        lambda self, small, context: SimulatedPartitions(self._target, small, context),
    )
