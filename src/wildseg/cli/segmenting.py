"""Subcommands that run a model, or make it ready to run."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import wildseg
from wildseg.cli.options import DataSplit, Device, EnsembleMode, Format, OneModel
from wildseg.support.progress import printable


def segment(
    inputs: Annotated[
        list[str],  # a Path would spoil a URL
        Argument(help="Images, videos, folders of them or data sets; or one camera's index or stream's URL."),
    ],
    out: Annotated[Path, Option(help="A new folder for the results. The same command resumes in it.")],
    model: Annotated[
        list[str] | None,
        Option(
            help="A built-in name, a model folder or a Hub id. Several make an ensemble.", show_default="coco"
        ),
    ] = None,
    classes: Annotated[
        str | None,
        Option(metavar="A,B", help="Keep only these classes; `unknown` is one.", show_default="all"),
    ] = None,
    min_score: Annotated[float, Option(help="Keep only the segments with at least this score.")] = 0.0,
    tile: Annotated[
        bool, Option("--tile", help="Also look at large or crowded photos piece by piece. Slower.")
    ] = False,
    tile_size: Annotated[
        int | None, Option(metavar="PIXELS", help="The side of those tiles.", show_default="640")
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
    guess: Annotated[bool, Option(help="Guess what each unknown object is.")] = True,
    words: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Guess among these words, or those of a .txt file. Needs SigLIP, a large download.",
            show_default="everyday words",
        ),
    ] = None,
    maps: Annotated[
        bool, Option("--maps", help="Also write each pixel's confidence and unknown score.")
    ] = False,
    overlays: Annotated[
        bool | None, Option(help="Draw an overlay for each input.", show_default="unless vspw")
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
        classes=classes,
        min_score=min_score,
        tile=tile if tile_size is None else tile_size,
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
        guess=guess,
        words=words,
        maps=maps,
        overlays=overlays,
        split=split,
        device=device,
        sharded=True,
    )
    print_summary(summary)
    raise typer.Exit(1 if summary.faults else 0)


def ensemble(
    results: Annotated[list[Path], Argument(help="Runs of `segment --save-soft` on the same images.")],
    out: Annotated[Path, Option(help="A new folder for the fused results.")],
    mode: EnsembleMode = "mean",
    format: Format = "coco",
) -> None:
    """Fuse the saved soft outputs of several runs."""
    from wildseg.cli.printing import print_summary

    print_summary(wildseg.ensemble(results, out, mode=mode, format=format))


def download(
    model: OneModel = "coco",
    device: Device = None,
    text: Annotated[
        bool, Option("--text", help="Also fetch SigLIP, for `find`, `--words` and teaching by name.")
    ] = False,
) -> None:
    """Fetch a model's weights and compile it, for a machine that will be offline."""
    wildseg.download(model, device=device, text=text)
    print(printable(f"{model} is ready"))


def export(
    out: Annotated[Path, Option(help="A new folder for the ONNX files.")], model: OneModel = "coco"
) -> None:
    """Write a model as ONNX graphs."""
    print(printable(f"Saved {wildseg.export(out, model=model)}"))
