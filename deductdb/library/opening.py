"""Opens a session from the arguments of `connect`."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from deductdb.library.arguments import as_path, changed, check_flags, wrong_type
from deductdb.library.session import Session
from deductdb.options import Options
from deductdb.storage.store import Store


def open_session(
    target: object = None,
    *,
    readonly: bool = False,
    create: bool = True,
    cluster: object = None,
    progress: Callable[[str], None] | None = None,
    **options: Any,
) -> Session:
    if progress is not None and not callable(progress):
        raise wrong_type("progress", "a function", progress)
    check_flags(readonly=readonly, create=create)
    if isinstance(target, str) and target and "://" not in target:
        as_path(target)
    settings = changed(Options(), options)
    session = Session(Store(target, readonly=readonly, create=create), settings, cluster, progress)
    try:
        session.catch_up()
        if session.has_live_tables and not readonly and not isinstance(target, str | PathLike):
            # The lender may already hold the write lock when it first calls.
            session.executor.load_runtime()
    except BaseException:
        session.close()
        raise
    return session
