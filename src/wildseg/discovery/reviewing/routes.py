"""The page's addresses, and the guards that keep them to the page itself."""

import mimetypes
from collections.abc import Sequence
from typing import Any

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from wildseg.discovery.reviewing.cells import Conflict
from wildseg.discovery.reviewing.outlines import Prompt
from wildseg.discovery.reviewing.work import NotReady
from wildseg.discovery.reviewing.workbench import Workbench
from wildseg.support.errors import WildsegError, reason
from wildseg.support.settings import from_table

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_SIDES = {"card": 400, "frame": 1280, "photo": 2048}
# The page sends an edit again after a 503, and after no other refusal.
_STATUSES: dict[type[Exception], int] = {Conflict: 409, NotReady: 503, OSError: 503, WildsegError: 400}

Answer = dict[str, Any]


def make_app(bench: Workbench) -> Flask:
    app = _guarded_app(bench.run.id)
    catalogue = bench.run.catalogue
    unknowns = list(catalogue.unknowns.values())

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/crops/<int:number>")
    def crop(number: int) -> Response:
        return send_file(catalogue.checked(_item(unknowns, number).crop_path).resolve(), "image/jpeg")

    @app.get("/api/run")
    def run() -> Answer:
        return bench.run.described()

    @app.get("/api/pictures/<int:number>/<any(card, frame, photo):size>")
    def picture(number: int, size: str) -> Answer:
        return bench.picture(_item(catalogue.pictures, number), _SIDES[size])

    @app.post("/api/pictures/<int:number>/outline")
    def outline(number: int) -> Answer:
        return {"rings": bench.outline(_item(catalogue.pictures, number), from_table(Prompt, request.json))}

    @app.get("/api/work")
    def work() -> Answer:
        return bench.work.since(request.args.get("since", ""))

    @app.post("/api/work")
    def edit() -> Answer:
        bench.work.apply(request.json)
        return work()

    @app.post("/api/find")
    def find() -> Answer:
        return {"matches": bench.find(request.args.get("text", ""))}

    @app.post("/api/segment")
    def segment() -> Answer:
        return bench.segment(request.get_data(), request.args.get("name", "photo"))

    @app.get("/api/saved")
    def saved() -> Answer:
        return {"saved": bench.saved.described()}

    @app.post("/api/saved/model")
    def save_model() -> Answer:
        return {"message": bench.save_model()}

    @app.post("/api/saved/labels/<any(all, checked):which>")
    def save_labels(which: str) -> Answer:
        return {"message": bench.save_labels(checked_only=which == "checked")}

    return app


def _guarded_app(run_id: str) -> Flask:
    # Windows may list scripts as plain text, which browsers will not run.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__, static_folder="page", static_url_path="/page")
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]  # any other name is a site that points at us
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def refuse_other_pages() -> None:
        own = f"http://{request.host}"
        is_reading = request.method in ("GET", "HEAD")
        if request.headers.get("Origin", own if is_reading else None) != own:
            abort(403, "only the review page itself may ask this")
        if request.args.get("run", run_id) != run_id:
            abort(503, "the server now shows other results than this page does; reload it")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> tuple[Answer, int]:
        return {"error": error.description}, error.code or 400

    for kind, status in _STATUSES.items():
        app.register_error_handler(kind, lambda error, status=status: ({"error": reason(error)}, status))
    return app


def _item[T](items: Sequence[T], number: int) -> T:
    return items[number] if number < len(items) else abort(404)
