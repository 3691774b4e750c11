"""The `wildseg` command. Each subcommand calls the public function of its name."""

import io
import itertools
import json
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import wildseg
from wildseg.errors import WildsegError, reason
from wildseg.progress import console, printable

app = typer.Typer(
    help="Label every pixel of a photo or video as a known object, background stuff, or an unknown object.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DataSplit = Annotated[str, Option("--split", help="The split to take from a data set's root.")]
Device = Annotated[str | None, Option(help="cpu or cuda.", show_default="cuda if there is one")]
Format = Annotated[str, Option(help="coco (panoptic), or vspw (class-index PNGs).")]
EnsembleMode = Annotated[str, Option(help="mean, or max to let the most confident model decide.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
Unknown = Annotated[
    list[str] | None,
    Option(
        metavar="SPLIT", help="Classes to hide: k5, k10, k20, zero-shot, or names with commas between them."
    ),
]
Results = Annotated[Path, Argument(help="The --out of a `segment` run.")]
RunModel = Annotated[
    str | None, Option(help="A built-in name, a model folder or a Hub id.", show_default="the run's")
]
OneModel = Annotated[str, Option(help="A built-in name, a model folder or a Hub id.")]
ModelFolder = Annotated[Path, Option(help="A new folder for the model. The same command resumes in it.")]
Seed = Annotated[
    int | None, Option(help="For the first weights, the order and the sampling.", show_default="0")
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a recipe key, as in method.name=eopsn."),
]
Cache = Annotated[Path | None, Option(help="Keep frozen features here, for other runs to share.")]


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


@app.command()
def segment(
    inputs: Annotated[
        list[Path], Argument(help="Images, videos, folders of them, or data sets.", readable=False)
    ],
    out: Annotated[Path, Option(help="A new folder for the results. The same command resumes in it.")],
    model: Annotated[
        list[str] | None,
        Option(
            help="A built-in name, a model folder or a Hub id. Several make an ensemble.", show_default="coco"
        ),
    ] = None,
    ensemble: EnsembleMode = "mean",
    tta: Annotated[
        bool, Option("--tta", help="Fuse 8 scales, each also mirrored. About 20 times slower.")
    ] = False,
    video: Annotated[
        bool, Option("--video", help="Read a folder of images as the frames of a video.")
    ] = False,
    fps: Annotated[
        str | None, Option(metavar="N", help="The rate of those frames.", show_default="15")
    ] = None,
    every_frame: Annotated[
        bool, Option("--every-frame", help="Run the network on every frame of a video, not on key frames.")
    ] = False,
    ignore: Annotated[
        Path | None, Option(help="A mask that is white where nothing is to be labelled, such as the bonnet.")
    ] = None,
    save_soft: Annotated[bool, Option("--save-soft", help="Keep the soft outputs, for `ensemble`.")] = False,
    format: Format = "coco",
    known_only: Annotated[bool, Option("--known-only", help="Leave unknown objects void.")] = False,
    unknown_threshold: Annotated[
        float | None,
        Option(
            help="From 0 to 1: lower gives more unknown objects, and more false ones.",
            show_default="the model's",
        ),
    ] = None,
    maps: Annotated[
        bool, Option("--maps", help="Also write each pixel's confidence and unknown score.")
    ] = False,
    overlays: Annotated[
        bool | None, Option(help="Draw an overlay for each input.", show_default="for coco")
    ] = None,
    split: DataSplit = "val",
    device: Device = None,
) -> None:
    """Find known objects, stuff and unknown objects in photos and videos."""
    from wildseg.cli.printing import print_summary

    summary = wildseg.segment(
        inputs,
        out,
        model=model or "coco",
        ensemble=ensemble,
        tta=tta,
        video=video,
        fps=fps,
        every_frame=every_frame,
        ignore=ignore,
        save_soft=save_soft,
        format=format,
        known_only=known_only,
        unknown_threshold=unknown_threshold,
        maps=maps,
        overlays=overlays,
        split=split,
        device=device,
    )
    print_summary(summary)
    raise typer.Exit(1 if summary.faults else 0)


@app.command()
def ensemble(
    results: Annotated[list[Path], Argument(help="Runs of `segment --save-soft` on the same images.")],
    out: Annotated[Path, Option(help="A new folder for the fused results.")],
    mode: EnsembleMode = "mean",
    format: Format = "coco",
) -> None:
    """Fuse the saved soft outputs of several runs."""
    from wildseg.cli.printing import print_summary

    print_summary(wildseg.ensemble(results, out, mode=mode, format=format))


@app.command()
def evaluate(
    truth: Annotated[Path, Argument(help="A COCO JSON file, or a data set's root.")],
    predictions: Annotated[Path, Argument(help="A results folder, or a COCO panoptic JSON file.")],
    unknown: Unknown = None,
    baseline: Annotated[Path | None, Option(help="A second run to compare with, on the same images.")] = None,
    per_class: Annotated[bool, Option(help="Print a row for each class.")] = True,
    resamples: Annotated[
        int, Option(min=0, help="Bootstrap draws for the 95% intervals; 0 for none.")
    ] = 1000,
    split: DataSplit = "val",
    as_json: AsJson = False,
) -> None:
    """Score predictions: PQ for known classes and unknown objects, mIoU, and video consistency."""
    from wildseg.cli.printing import print_report

    report = wildseg.evaluate(
        truth, predictions, unknown=unknown, baseline=baseline, split=split, resamples=resamples
    )
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))
    else:
        print_report(report, per_class=per_class)


@app.command()
def check(
    data: Annotated[Path, Argument(help="A COCO JSON file, or a data set's root.")],
    sheet: Annotated[
        Path | None,
        Option(help="Where to save the contact sheet.", show_default="a new contact-sheet.jpg here"),
    ] = None,
    unknown: Unknown = None,
    split: DataSplit = "train",
    as_json: AsJson = False,
) -> None:
    """Count a data set's classes, name its faulty files, and draw a contact sheet."""
    from wildseg.cli.printing import print_data_report

    names = (Path(f"contact-sheet{f'-{number}' if number > 1 else ''}.jpg") for number in itertools.count(1))
    sheet = sheet or next(path for path in names if not path.exists())
    report = wildseg.check(data, split=split, unknown=unknown, sheet=sheet)
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))
    else:
        print_data_report(report)
    raise typer.Exit(1 if report.faults else 0)


@app.command()
def train(
    data: Annotated[list[Path], Argument(help="Data sets; their kinds of labels may differ.")],
    out: ModelFolder,
    recipe: Annotated[str, Option(help="A built-in name or a TOML file.")] = "quick",
    unknown: Unknown = None,
    minutes: Annotated[
        float | None, Option(help="A bound on the whole command.", show_default="10 for quick")
    ] = None,
    steps: Annotated[int | None, Option(help="A bound in steps, which makes a run repeatable.")] = None,
    seed: Seed = None,
    changes: Changes = None,
    cache: Cache = None,
    split: DataSplit = "train",
    device: Device = None,
) -> None:
    """Train a model on labelled or partly labelled photos."""
    from wildseg.training.recipe import parse_change

    wildseg.train(
        data,
        out,
        recipe=recipe,
        unknown=unknown,
        minutes=minutes,
        steps=steps,
        seed=seed,
        split=split,
        changes=dict(map(parse_change, changes or [])),
        cache=cache,
        device=device,
    )


@app.command()
def recycle(
    data: Annotated[list[Path], Argument(help="Labelled data sets, as for `train`.")],
    unlabelled: Annotated[list[Path], Option(help="A video, an image, a folder of them, or a data set.")],
    out: ModelFolder,
    recipe: Annotated[
        list[str] | None,
        Option(
            help="One for each member; a single one is joined by a variant of itself.", show_default="quick"
        ),
    ] = None,
    rounds: Annotated[int, Option(help="How often to label and retrain.")] = 2,
    minutes: Annotated[
        float | None, Option(help="A bound on the whole command.", show_default="30 for quick")
    ] = None,
    steps: Annotated[int | None, Option(help="A bound in steps on each member's round.")] = None,
    ensemble: EnsembleMode = "mean",
    unknown: Unknown = None,
    seed: Seed = None,
    changes: Changes = None,
    cache: Cache = None,
    split: DataSplit = "train",
    unlabelled_split: Annotated[
        str, Option(help="The split to take if --unlabelled is a data set.")
    ] = "train",
    device: Device = None,
) -> None:
    """Train on labelled photos, then improve the model on unlabelled footage."""
    from wildseg.cli.printing import print_rounds
    from wildseg.training.recipe import parse_change

    outcome = wildseg.recycle(
        data,
        out,
        unlabelled=unlabelled,
        recipes=recipe or "quick",
        rounds=rounds,
        minutes=minutes,
        steps=steps,
        ensemble=ensemble,
        unknown=unknown,
        seed=seed,
        changes=dict(map(parse_change, changes or [])),
        cache=cache,
        split=split,
        unlabelled_split=unlabelled_split,
        device=device,
    )
    print_rounds(outcome)
    raise typer.Exit(1 if outcome.faults else 0)


@app.command()
def discover(results: Results, model: RunModel = None) -> None:
    """Group the unknown objects of a run, and draw a contact sheet of the groups."""
    from wildseg.cli.printing import print_groups

    print_groups(wildseg.discover(results, model=model))


@app.command()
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


@app.command()
def review(
    results: Results,
    model: RunModel = None,
    port: Annotated[int, Option(help="On 127.0.0.1.", show_default="any free one")] = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
) -> None:
    """Look through a run, name its unknown objects, and save a taught model or labels."""
    wildseg.review(results, model=model, port=port, browser=browser)


@app.command()
def export(
    out: Annotated[Path, Option(help="A new folder for the ONNX files.")], model: OneModel = "coco"
) -> None:
    """Write a model as ONNX graphs."""
    print(printable(f"Saved {wildseg.export(out, model=model)}"))


@app.command()
def download(model: OneModel = "coco", device: Device = None) -> None:
    """Fetch a model's weights and compile it, for a machine that will be offline."""
    wildseg.download(model, device=device)
    print(printable(f"{model} is ready"))


class _ConsoleHandler(logging.Handler):
    """Through the console, so that a line never tears a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.ERROR: "error: ", logging.WARNING: "warning: "}.get(record.levelno, "")
        console.print(prefix + printable(record.getMessage()))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a class name's letters
    log = logging.getLogger("wildseg")
    log.handlers, log.propagate = [_ConsoleHandler()], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="wildseg")
    except WildsegError as error:
        log.error("%s", error)
        sys.exit(1)
    except OSError as error:  # such as a full disk, or a folder that cannot be written
        log.error("%s", f"{error.filename}: {reason(error)}" if error.filename else reason(error))
        sys.exit(1)
