"""Subcommands that look through unknown objects, and turn them into known classes."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import wildseg
from wildseg.cli.options import AsJson, Device, Results, RunModel
from wildseg.support.errors import WildsegError, reason
from wildseg.support.progress import printable


def discover(results: Results, model: RunModel = None) -> None:
    """Group the unknown objects of a run, and draw a contact sheet of the groups."""
    from wildseg.cli.printing import print_groups

    print_groups(wildseg.discover(results, model=model))


def find(
    results: Results,
    text: Annotated[str, Argument(help='What to look for, as in "traffic cone".')],
    min_score: Annotated[float, Option(help="Leave out what matches less well.")] = 0.001,
    sheet: Annotated[
        Path | None, Option(help="A .jpg or .png for the contact sheet.", show_default="within the results")
    ] = None,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """List the objects of a run that match a text, best first, and draw a contact sheet of them."""
    from wildseg.cli.printing import print_found

    found = wildseg.find(results, text, min_score=min_score, sheet=sheet, device=device)
    if as_json:
        print(json.dumps([match.to_dict() for match in found], indent=1))
    else:
        print_found(found)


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
    images: Annotated[
        list[Path] | None, Argument(help="A few photos of it. With none, its name is enough.", readable=False)
    ] = None,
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
    """Make a model that also knows a new class, from a few examples or from its name alone."""
    try:
        boxes = [[float(number) for number in text.split(",")] for text in box or []]
    except ValueError as error:
        raise WildsegError(f"--box takes four numbers, as in 10,20,300,200 ({reason(error)})") from error
    wildseg.teach(
        name, images or [], out, model=model, boxes=boxes, masks=mask or [], results=results, group=group
    )
    print(printable(f"Saved {out}; use it with --model {out}"))
