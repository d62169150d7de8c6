"""The program of a local worker, which ends with its client and leaves no files.

Its settings come as a line of JSON on standard input, which keeps the TLS key out of the process
list. The client then holds that pipe open, so it ends however the client does, even by SIGKILL.
"""

import asyncio
import json
import os
import shutil
import signal
import sys
import tempfile
import threading
from typing import Any, NoReturn

LOOPBACK = "127.0.0.1"
_SECONDS_TO_REACH_SCHEDULER = 60


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    folder = settings["folder"]

    def leave(*_: object) -> NoReturn:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    def follow_client() -> None:
        os.read(sys.stdin.fileno(), 1)
        leave()

    signal.signal(signal.SIGTERM, leave)
    os.mkdir(folder, 0o700)
    tempfile.tempdir = folder
    threading.Thread(target=follow_client, daemon=True).start()
    try:
        asyncio.run(_work(settings))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


async def _work(settings: dict[str, Any]) -> None:
    from distributed import Security, Worker  # Slow, so the client is being followed by now.

    security = Security(
        require_encryption=True,
        tls_ca_file=settings["certificate"],
        tls_worker_cert=settings["certificate"],
        tls_worker_key=settings["key"],
    )
    async with Worker(
        settings["scheduler"],
        host=LOOPBACK,
        security=security,
        nthreads=1,
        memory_limit=0,
        death_timeout=_SECONDS_TO_REACH_SCHEDULER,
        dashboard=False,
        dashboard_address=f"{LOOPBACK}:0",
        local_directory=settings["folder"],
    ) as worker:
        await worker.finished()


if __name__ == "__main__":
    main()
