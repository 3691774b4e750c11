"""`review`: the page, served to this machine only."""

import webbrowser
from contextlib import suppress
from pathlib import Path

from wildseg.discovery.discover import opened
from wildseg.discovery.reviewing.routes import make_app
from wildseg.discovery.reviewing.server import Server
from wildseg.discovery.reviewing.workbench import Workbench
from wildseg.model.model import Model
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike
from wildseg.support.jobs import STATE_FOLDER


def review(
    results: PathLike, *, model: PathLike | Model | None = None, port: int = 0, browser: bool = True
) -> None:
    """Serve the review page for `results` until interrupted. Port 0 is the run's last, or any free one."""
    if not 0 <= port <= 65535:
        raise WildsegError(f"a port is between 0 and 65535, not {port}")
    with opened(Path(results), model) as (catalogue, loaded):
        bench = Workbench(catalogue, loaded)
        server = Server(make_app(bench), port, catalogue.folder / STATE_FOLDER / "review-port")
        with suppress(KeyboardInterrupt), server.running():
            print(f"Reviewing {results} at {server.url} (Ctrl-C stops it)", flush=True)
            if browser:
                webbrowser.open(server.url)
            bench.load_groups()  # minutes, for a large run's first time: the pictures need not wait
            server.wait()
