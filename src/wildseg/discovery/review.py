"""`review`: the page, served to this machine only."""

import logging
import mimetypes
import tempfile
import webbrowser
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request, send_file
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from wildseg.discovery.discover import opened
from wildseg.discovery.groups import Groups
from wildseg.discovery.workbench import Workbench
from wildseg.media.images import HEIC_SUFFIXES
from wildseg.model.model import Model
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import PathLike

_MAX_UPLOAD_BYTES = 200 * 2**20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def review(
    results: PathLike, *, model: PathLike | Model | None = None, port: int = 0, browser: bool = True
) -> None:
    """Serve the review page for `results` until interrupted. Port 0 is any free one."""
    if not 0 <= port <= 65535:
        raise WildsegError(f"a port is between 0 and 65535, not {port}")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of thumbnails always queues
    with opened(Path(results), model) as (catalogue, loaded):
        app = make_app(Workbench(catalogue, loaded))
        try:
            server: Any = create_server(
                app, host="127.0.0.1", port=port, max_request_body_size=_MAX_UPLOAD_BYTES
            )
        except OSError as error:
            raise WildsegError(f"cannot listen on port {port} ({reason(error)})") from error
        url = f"http://127.0.0.1:{server.effective_port}/"
        print(f"Reviewing {results} at {url} (Ctrl-C stops it)", flush=True)
        if browser:
            webbrowser.open(url)
        server.run()


def make_app(bench: Workbench) -> Flask:
    mimetypes.add_type(
        "text/javascript", ".js"
    )  # Windows may list it as plain text, which browsers will not run
    app = Flask(__name__, static_folder="page", static_url_path="/page")
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]  # any other name is a site that points at us

    @app.before_request
    def refuse_other_sites() -> None:
        own = f"http://{request.host}"
        is_reading = request.method in ("GET", "HEAD")
        if request.headers.get("Origin", own if is_reading else None) != own:
            abort(403, "only the review page itself may ask this")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(WildsegError)
    @app.errorhandler(OSError)
    @app.errorhandler(HTTPException)
    def explain(error: Exception) -> tuple[dict[str, Any], int]:
        if isinstance(error, HTTPException):
            return {"error": error.description}, error.code or 400
        return {"error": reason(error)}, 400

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    app.add_url_rule("/api/overview", view_func=bench.overview)
    app.add_url_rule("/api/groups", view_func=bench.groups)

    @app.get("/api/pictures")
    def pictures() -> list[int]:
        return bench.pictures_with(request.args.get("class", ""))

    @app.get("/api/pictures/<int:number>")
    def picture(number: int) -> dict[str, Any]:
        if number >= len(bench.catalogue.pictures):
            abort(404)
        return bench.picture(number, request.args.get("class", ""))

    @app.get("/crops/<int:number>")
    def crop(number: int) -> Response:
        if number >= len(bench.unknowns):
            abort(404)
        return send_file(bench.catalogue.checked(bench.unknowns[number].crop_path).resolve(), "image/jpeg")

    @app.post("/api/groups/<int:id>/<any(name, remove, merge):action>")
    def edit(id: int, action: str) -> dict[str, Any]:
        bench.edit(_change(bench, id, action, request.get_json()))
        return bench.groups()

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        bench.undo()
        return bench.groups()

    @app.post("/api/save/<any(model, labels):kind>")
    def save(kind: str) -> dict[str, Any]:
        return {"message": bench.save_model() if kind == "model" else bench.save_labels()}

    @app.post("/api/segment")
    def segment() -> dict[str, Any]:
        title = request.args.get("name", "photo")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / ("photo.heic" if title.lower().endswith(tuple(HEIC_SUFFIXES)) else "photo")
            path.write_bytes(request.get_data())
            try:
                return bench.segment(path, title)
            except WildsegError as error:
                raise WildsegError(str(error).replace(str(path), title)) from error

    return app


def _change(bench: Workbench, id: int, action: str, value: Any) -> Callable[[Groups], Groups]:
    if action == "name" and isinstance(value, str):
        return lambda groups: groups.named(id, value)
    if action == "merge" and isinstance(value, int):
        return lambda groups: groups.merged(id, value)
    if action == "remove" and isinstance(value, int) and 0 <= value < len(bench.unknowns):
        return lambda groups: groups.without(id, {bench.unknowns[value].key})
    abort(400, f"not a valid request to {action}")
