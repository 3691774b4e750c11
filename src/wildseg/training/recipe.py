"""A recipe: everything about a training run but the data."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from wildseg.core.thresholds import Thresholds
from wildseg.methods.config import MethodConfig
from wildseg.methods.method import open_method
from wildseg.networks.config import NetworkConfig
from wildseg.networks.family import family_of
from wildseg.networks.sampling import Sampling
from wildseg.support.errors import WildsegError, reason, unknown_name
from wildseg.support.files import PathLike
from wildseg.support.settings import Amount, Count, Positive, Range, Share, Zoom, from_table, overlaid

_BUILT_IN = Path(__file__).parent.parent / "recipes"


@dataclass(frozen=True)
class Schedule:
    """Training ends at `steps` or at `minutes`, whichever comes first."""

    minutes: Amount | None = None
    steps: Positive | None = None
    batch_size: Positive = 4  # images a step, over all processes
    images_per_pass: Positive = 4  # a process's share of the batch is taken this many at a time
    optimizer: Literal["adamw", "muon", "sgd"] = "muon"
    learning_rate: Amount = 1.5e-3
    weight_decay: Amount = 0.05
    decay_biases: bool = True  # and other vectors; norm layers never decay
    layer_decay: Share = 1.0  # of the rate, for each BEiT block below the top
    hold: Share = 0.4  # of the schedule at the full rate, which the first epoch's caching must not use up
    warmup_steps: Count = 30
    drops: tuple[Share, ...] = ()  # where the rate falls tenfold; with none, it falls to 0 after `hold`
    max_gradient_norm: Amount | None = None
    checkpoint_seconds: Amount = 60.0


@dataclass(frozen=True)
class Validation:
    share: Share = 0.1  # of the training images, held out
    own_split: bool = True  # a root's validation split, if it has one, takes the place of that share
    max_images: Count = 150
    rounds: Positive = 4
    calibrate: tuple[Literal["known", "stuff", "unknown"], ...] = ("known", "stuff", "unknown")
    # Fields that an image's entry must have to calibrate known objects: a detector must not have seen it.
    known_images: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Recycling:
    scales: tuple[Zoom, ...] = (1.0,)  # the views of an unlabelled image
    mirrored_scales: tuple[Zoom, ...] = (1.4,)
    threshold: Share = 0.4  # a pixel whose best class is less likely than this is ignored
    balance: Share = (
        0.4  # first round: a stuff class's probability is divided by its labelled share to this power
    )
    labelled_share: Annotated[float, Range(0, 0.99)] = 0.25  # of a student's images
    frames_per_second: Annotated[float, Range(0.001)] = 2.0  # taken from a video

    def __post_init__(self) -> None:
        if not self.scales and not self.mirrored_scales:
            raise WildsegError("recycling needs at least one of scales and mirrored_scales")


@dataclass(frozen=True)
class Recipe:
    seed: Count = 0
    start_from: str | None = None  # a model whose class-agnostic heads are the starting point
    classes: Literal["vspw"] | None = None  # a table to which every data set's labels are mapped
    exemplars: Count = 40  # quick: objects of each class whose embeddings the model keeps
    species_classifier: str | None = None  # an ImageNet-21k model, for a second opinion on animals
    mask_teacher: str | None = None  # a SAM 2.1 that draws masks for objects that have only a box
    cache_gb: Amount = 20.0
    network: NetworkConfig = field(default_factory=NetworkConfig)
    method: MethodConfig = field(default_factory=MethodConfig)
    schedule: Schedule = Schedule()
    sampling: Sampling = field(default_factory=Sampling)
    validation: Validation = Validation()
    recycling: Recycling = Recycling()
    thresholds: Thresholds = field(default_factory=Thresholds)  # where calibration starts


def load_recipe(source: PathLike, changes: Mapping[str, Any]) -> Recipe:
    """A built-in name or a TOML file, with `changes` under dotted keys such as "method.delta"."""
    table = _read_table(source, ())
    for key, value in changes.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        table = overlaid(table, value)
    try:
        recipe = from_table(Recipe, table)
        family_of(recipe.network).check(recipe.network, open_method(recipe.method), recipe.sampling)
    except WildsegError as error:
        raise WildsegError(f"recipe {source}: {error}") from error
    if not recipe.schedule.minutes and not recipe.schedule.steps:
        raise WildsegError(f"recipe {source}: the schedule needs minutes above 0, or steps")
    return recipe


def bounded(
    changes: Mapping[str, Any] | None, minutes: float | None, steps: int | None, seed: int | None
) -> dict[str, Any]:
    """`changes` with a command's own options. `steps` alone lifts the recipe's time bound."""
    options = {"schedule.minutes": minutes, "schedule.steps": steps, "seed": seed}
    given = {key: value for key, value in options.items() if value is not None}
    return {**({} if steps is None else {"schedule.minutes": False}), **(changes or {}), **given}


def parse_change(text: str) -> tuple[str, Any]:
    """KEY=VALUE, with the value in TOML, or else bare text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise WildsegError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError, RecursionError:
        return key.strip(), value


def _read_table(source: PathLike, heirs: tuple[Path, ...]) -> dict[str, Any]:
    built_in = {path.stem: path for path in _BUILT_IN.glob("*.toml")}
    path = built_in.get(str(source)) or (heirs[-1].parent / source if heirs else Path(source))
    if not path.suffix and not path.is_file():
        raise unknown_name("recipe", str(source), built_in)
    if path.resolve() in heirs:
        raise WildsegError(f"{path}: the recipe is its own base")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise WildsegError(f"{path}: cannot be read as TOML ({reason(error)})") from error
    if not table:
        raise WildsegError(f"{path}: the recipe is empty")
    # A user's file changes `quick` unless it names another base.
    base = table.pop("base", None if path in built_in.values() else "quick")
    return overlaid(_read_table(str(base), (*heirs, path.resolve())), table) if base else table
