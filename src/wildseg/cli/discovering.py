"""Subcommands that turn unknown objects into known classes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wildseg
from wildseg.cli.options import Results, RunModel
from wildseg.support.errors import WildsegError, reason
from wildseg.support.progress import printable


def discover(results: Results, model: RunModel = None) -> None:
    """Group the unknown objects of a run, and draw a contact sheet of the groups."""
    from wildseg.cli.printing import print_groups

    print_groups(wildseg.discover(results, model=model))


def review(
    results: Results,
    model: RunModel = None,
    port: Annotated[int, Option(help="On 127.0.0.1.", show_default="any free one")] = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
) -> None:
    """Look through a run, name its unknown objects, and save a taught model or labels."""
    wildseg.review(results, model=model, port=port, browser=browser)


def teach(
    name: Annotated[str, Argument(help="The new class.")],
    out: Annotated[Path, Option(help="A new folder for the taught model.")],
    images: Annotated[list[Path] | None, Argument(help="A few photos of it.", readable=False)] = None,
    model: Annotated[
        str | None, Option(help="The model to copy.", show_default="coco, or that of --results")
    ] = None,
    box: Annotated[
        list[str] | None, Option(metavar="X,Y,W,H", help="Where it is: one for each photo.")
    ] = None,
    mask: Annotated[list[Path] | None, Option(help="Or a mask of it: one for each photo.")] = None,
    results: Annotated[
        Path | None, Option(help="Learn from a group that `discover` found in this run.")
    ] = None,
    group: Annotated[int | None, Option(help="That group's number.")] = None,
) -> None:
    """Make a model that also knows a new class, from a few examples and with no training."""
    try:
        boxes = [[float(number) for number in text.split(",")] for text in box or []]
    except ValueError as error:
        raise WildsegError(f"--box takes four numbers, as in 10,20,300,200 ({reason(error)})") from error
    wildseg.teach(
        name, images or [], out, model=model, boxes=boxes, masks=mask or [], results=results, group=group
    )
    print(printable(f"Saved {out}; use it with --model {out}"))
