"""The `wildseg` command. Each subcommand calls the public function of its name."""

import io
import logging
import sys
from typing import Annotated

import typer
from typer import Option

import wildseg
from wildseg.cli import discovering, learning, segmenting
from wildseg.support.errors import WildsegError, reason
from wildseg.support.progress import console, printable

app = typer.Typer(
    help="Label every pixel of a photo or video as a known object, background stuff, or an unknown object.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(wildseg.__version__)
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


for command in (
    *(segmenting.segment, segmenting.ensemble, segmenting.download, segmenting.export),
    *(learning.check, learning.train, learning.recycle, learning.evaluate),
    *(discovering.find, discovering.discover, discovering.review, discovering.teach),
):
    app.command()(command)


class _ConsoleHandler(logging.Handler):
    """Through the console, so that a line never tears a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.ERROR: "error: ", logging.WARNING: "warning: "}.get(record.levelno, "")
        console.print(prefix + printable(record.getMessage()))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a class name's letters
    log = logging.getLogger("wildseg")
    log.handlers = [_ConsoleHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="wildseg")
    except WildsegError as error:
        log.error("%s", error)
        sys.exit(1)
    except OSError as error:  # such as a full disk, or a folder that cannot be written
        log.error("%s", f"{error.filename}: {reason(error)}" if error.filename else reason(error))
        sys.exit(1)
