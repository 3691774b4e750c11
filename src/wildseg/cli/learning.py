"""Subcommands that check data, train and score."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import wildseg
from wildseg.cli.options import (
    AsJson,
    Cache,
    Changes,
    DataSplit,
    Device,
    EnsembleMode,
    ModelFolder,
    Seed,
    Unknown,
)

BaseModel = Annotated[
    str | None, Option(help="A model or checkpoint whose classes stay; the data's are added, and go first.")
]


def check(
    data: Annotated[Path, Argument(help="A data set's folder, or its COCO JSON, data.yaml or CVAT XML.")],
    sheet: Annotated[Path | None, Option(help="Save a contact sheet of 24 labelled images here.")] = None,
    unknown: Unknown = None,
    split: DataSplit = "train",
    as_json: AsJson = False,
) -> None:
    """Count a data set's classes and name its faulty files."""
    from wildseg.cli.printing import print_data_report

    report = wildseg.check(data, split=split, unknown=unknown, sheet=sheet)
    if as_json:
        print(json.dumps(report.to_dict(), indent=1))
    else:
        print_data_report(report)
    raise typer.Exit(1 if report.faults else 0)


def train(
    data: Annotated[list[Path], Argument(help="Data sets; their kinds of labels may differ.")],
    out: ModelFolder,
    model: BaseModel = None,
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
        model=model,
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


def recycle(
    data: Annotated[list[Path], Argument(help="Labelled data sets, as for `train`.")],
    unlabelled: Annotated[list[Path], Option(help="A video, an image, a folder of them, or a data set.")],
    out: ModelFolder,
    model: BaseModel = None,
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
        model=model,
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
