import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from distributed import Event

import deductdb
from deductdb.execution.cluster import connection, coordinator
from tests.execution.cluster.conftest import CLOSURE, eventually, kill

LONG_CHAIN = "edge(X, Y) :- range(X, 0, 3000), Y = X + 1."
STREAMED = "edge(X, Y) :- range(X, 0, 500), Y = X + 1."
"""Its closure is too large to be fetched at once."""
FAR_APART = "edge(X, Y) :- range(X, 0, 200000), Y = X + 101."
"""Its closure takes gigabytes, as no two of a node's descendants share a word."""
SHORT_CHAIN = "edge(1, 2). edge(2, 3)."
PAIRS = {(1, 2), (1, 3), (2, 3)}


def closure_of(edges, **options):
    with deductdb.connect(**options) as db:
        db.execute(edges + CLOSURE)
        return db.query("path(X, Y)")


def in_mid_run(action):
    """A progress function that acts once, when rounds have begun."""
    pending = [action]
    return lambda line: pending and "on the cluster: " in line and pending.pop()()


def test_a_killed_worker_is_an_error_and_the_others_go_on(cluster):
    victim, *others = cluster.resize(2, 4)
    options = {"cluster": cluster.address, "closure": "tcpo"}
    with pytest.raises(deductdb.ClusterError, match=r"worker at tcp://127.0.0.1:\d+ was lost"):
        closure_of(LONG_CHAIN, progress=in_mid_run(victim.kill), **options)
    victim.wait()
    cluster.resize(len(others))
    assert set(closure_of(SHORT_CHAIN, **options)) == PAIRS


def test_an_answer_that_lost_a_partition_is_never_short(cluster):
    workers = cluster.resize(2, 4)
    result = closure_of(STREAMED, cluster=cluster.client)
    kill(workers[0])
    with pytest.raises(deductdb.ClusterError, match="was lost"):
        list(result)


def test_a_frozen_worker_is_an_error(cluster, monkeypatch, request):
    (worker,) = cluster.resize(1)
    request.addfinalizer(lambda: worker.send_signal(signal.SIGCONT))

    def freeze():
        monkeypatch.setattr(connection, "SECONDS_OF_SILENCE", 1.5)
        worker.send_signal(signal.SIGSTOP)

    with pytest.raises(deductdb.ClusterError, match="has not answered"):
        closure_of(LONG_CHAIN, cluster=cluster.client, closure="tcpo", progress=in_mid_run(freeze))


def test_a_worker_that_is_busy_with_other_tasks_is_named(cluster, monkeypatch):
    cluster.resize(1)
    client, free = cluster.client, Event("free", cluster.client)
    tasks = client.map(lambda _: Event("free").wait(), range(2))
    try:
        threads = lambda dask_worker: dask_worker.state.executing_count  # noqa: E731
        eventually(lambda: sum(client.run(threads).values()) == len(tasks))
        with monkeypatch.context() as patch:
            patch.setattr(coordinator, "SECONDS_TO_FIND_ROOM", 0.2)
            with pytest.raises(deductdb.ClusterError, match=r"(?s)worker at .* no task.*busy"):
                closure_of(SHORT_CHAIN, cluster=client)
    finally:
        free.set()
    assert set(closure_of(SHORT_CHAIN, cluster=client)) == PAIRS


def test_ctrl_c_frees_the_workers(cluster):
    worker = psutil.Process(cluster.resize(1)[0].pid)
    closure_of(SHORT_CHAIN, cluster=cluster.client)
    idle = worker.memory_info().rss

    def interrupt(line):
        if worker.memory_info().rss > idle + 160 * 2**20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        closure_of(FAR_APART, cluster=cluster.client, progress=interrupt, max_memory=2**31)
    eventually(lambda: worker.memory_info().rss < idle + 80 * 2**20)
    assert cluster.partitions_held() == 0


@pytest.mark.parametrize("closure", ["auto", "tcpo"])
def test_a_worker_out_of_memory_names_the_predicate(cluster, closure):
    cluster.resize(1)
    with pytest.raises(deductdb.LimitError, match="memory while deriving path, on the worker at"):
        closure_of(FAR_APART, cluster=cluster.client, closure=closure, max_memory=60 * 2**20)


def test_a_worker_with_another_version(cluster, monkeypatch):
    cluster.resize(1)
    closure_of(SHORT_CHAIN, cluster=cluster.client)
    theirs = deductdb.__version__
    monkeypatch.setattr(deductdb, "__version__", "0.0.0")
    with pytest.raises(deductdb.ClusterError, match=f"worker at .* has version {theirs} of"):
        closure_of(SHORT_CHAIN, cluster=cluster.client)


def test_a_killed_scheduler_is_an_error(cluster):
    cluster.resize(1)
    stop = in_mid_run(lambda: kill(cluster.scheduler))
    with pytest.raises(deductdb.ClusterError, match="scheduler"):
        closure_of(LONG_CHAIN, cluster=cluster.address, closure="tcpo", progress=stop)


def test_a_worker_without_deductdb(cluster, tmp_path, request):
    (tmp_path / "deductdb.py").write_text("raise ModuleNotFoundError('no deductdb')")
    cluster.resize(0)
    request.addfinalizer(lambda: cluster.resize(0))
    cluster.resize(1, env={"PYTHONPATH": str(tmp_path)})
    message = "(?s)worker at .* cannot import deductdb.*install deductdb"
    with pytest.raises(deductdb.ClusterError, match=message):
        closure_of(SHORT_CHAIN, cluster=cluster.client)


def test_no_workers(cluster, monkeypatch):
    cluster.resize(0)
    monkeypatch.setattr(connection, "SECONDS_TO_CONNECT", 0)
    with pytest.raises(deductdb.ClusterError, match="has no workers"):
        closure_of(SHORT_CHAIN, cluster=cluster.client)


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(connection, "SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(deductdb.ClusterError, match=f"cannot reach .* at {address}"):
            closure_of(SHORT_CHAIN, cluster=address)


def test_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(deductdb.ClusterError, match=r'pip install .*"distributed>='):
        deductdb.connect(cluster=2)


@pytest.mark.parametrize("target", [0, -1, 10**6, True, 2.0, "", ["tcp://127.0.0.1:1"]], ids=repr)
def test_what_is_no_cluster(target):
    with pytest.raises(deductdb.UsageError, match="cluster must be"):
        deductdb.connect(cluster=target)


def test_local_workers_listen_on_loopback_are_replaced_and_end_with_the_database():
    before, search_path = set(psutil.Process().children()), list(sys.path)
    with deductdb.connect(cluster=1) as db:
        db.execute(SHORT_CHAIN + CLOSURE)
        assert "tls://127.0.0.1" in "".join(db.query("path(X, Y)", stats=True).stats.notes)
        assert sys.path == search_path
        (worker,) = set(psutil.Process().children()) - before
        sockets = [*worker.net_connections(), *psutil.Process().net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        worker.kill()
        os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
        assert set(db.query("path(X, Y)")) == PAIRS
    assert set(psutil.Process().children()) <= before


def test_a_script_with_no_main_guard_reads_its_answer_after_closing(tmp_path):
    (tmp_path / "script.py").write_text(
        "import deductdb\n"
        "with deductdb.connect(cluster=1) as db:\n"
        f"    db.execute({STREAMED + CLOSURE!r})\n"
        "    result = db.query('path(X, Y)')\n"
        "print(len(set(result)))\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{500 * 501 // 2}\n", "")


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL", "SIGTERM to all"])
def test_local_workers_and_their_folders_end_with_a_killed_client(tmp_path, ending):
    script = (
        "import deductdb, sys\n"
        "db = deductdb.connect(cluster=1)\n"
        f"db.execute({SHORT_CHAIN + CLOSURE!r})\n"
        "print(len(db.query('path(X, Y)')), flush=True)\n"
        "sys.stdin.read()\n"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes) as client:
        assert client.stdout.readline() == b"3\n"
        (worker,) = psutil.Process(client.pid).children()
        assert list(tmp_path.glob("deductdb-cluster-*"))
        if ending.endswith("all"):
            worker.terminate()
        client.send_signal(getattr(signal, ending.split()[0]))
        client.wait()

    def has_ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended, 20)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", ["1", "address", "Client(address, set_as_default=False)"])
def test_a_forked_child_has_its_own_connection_and_leaves_its_parents_alone(cluster, target):
    cluster.resize(1)
    script = f"""
import deductdb, os, signal, sys, warnings
from distributed import Client
warnings.simplefilter("ignore", DeprecationWarning)
address = {cluster.address!r}
with deductdb.connect(cluster={target}) as db:
    db.execute({STREAMED + CLOSURE!r})
    earlier = db.query("path(X, Y)")
    if not os.fork():
        signal.alarm(40)
        try:
            list(earlier)
        except deductdb.ClusterError as error:
            print("forked" in str(error))
        print(len(set(db.query("path(X, Y)"))))
        sys.exit()
    print(os.wait()[1], len(set(earlier)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert (done.stdout.split(), done.stderr) == (["True", "125250", "0", "125250"], "")
