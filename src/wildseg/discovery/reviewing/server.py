"""A server that listens to this machine only."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flask import Flask
from waitress.server import create_server
from waitress.wasyncore import close_all

from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import write_bytes

HOST = "127.0.0.1"
_MAX_UPLOAD_BYTES = 200 * 2**20
_THREADS = 12  # two tabs' worth of connections, so that no edit waits behind a picture or a network


class Server:
    """Port 0 is the one in `port_file` if it is free, so that a page left open finds the server again."""

    def __init__(self, app: Flask, port: int, port_file: Path) -> None:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of thumbnails always queues
        self._sockets: dict[int, Any] = {}
        self._server = self._listen(app, port, port_file)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self.url = f"http://{HOST}:{self._server.effective_port}/"
        write_bytes(port_file, str(self._server.effective_port).encode())

    @contextmanager
    def running(self) -> Iterator[None]:
        self._thread.start()
        try:
            yield
        finally:
            self._server.task_dispatcher.shutdown()
            self._server.trigger.pull_trigger(lambda: close_all(self._sockets))
            self._thread.join()

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.5)  # Windows lets no Ctrl-C end an endless wait

    def _listen(self, app: Flask, port: int, port_file: Path) -> Any:
        def on(port: int) -> Any:
            limits: dict[str, Any] = {"threads": _THREADS, "max_request_body_size": _MAX_UPLOAD_BYTES}
            return create_server(app, self._sockets, host=HOST, port=port, **limits)

        if not port:
            with suppress(OSError, ValueError, OverflowError):
                return on(int(port_file.read_bytes()))
            close_all(self._sockets)
        try:
            return on(port)
        except OSError as error:
            raise WildsegError(f"cannot listen on port {port} ({reason(error)})") from error
