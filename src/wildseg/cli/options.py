"""Options that several subcommands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DataSplit = Annotated[str, Option("--split", help="The split to take from a data set's root.")]
Device = Annotated[str | None, Option(help="cpu or cuda.", show_default="cuda if there is one")]
Format = Annotated[
    str,
    Option(help="coco (panoptic); instances or yolo, which add that data set; or vspw (class-index PNGs)."),
]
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
