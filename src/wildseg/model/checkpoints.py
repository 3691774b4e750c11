"""What a checkpoint in transformers' format amounts to as a model: its classes, its sizes and its family."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from wildseg.core.classes import Category, ClassTable
from wildseg.core.thresholds import Thresholds
from wildseg.datasets.tables import coco_things
from wildseg.methods.config import MethodConfig
from wildseg.model.spec import ModelSpec
from wildseg.networks.config import SIZE_MULTIPLE, ImageSize, NetworkConfig
from wildseg.networks.preprocessing import processor_settings
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import read_json
from wildseg.support.hub import CONFIG_FILE
from wildseg.support.settings import from_table

_KINDS = {"eomt": "eomt", "eomt_dinov3": "eomt", "mask2former": "mask2former", "segformer": "segformer"}
_LONGEST_SIDE = 4096  # where a processor sets none
_SHARED_THINGS = 64  # of COCO's 80, since checkpoints spell some otherwise

# The stuff of each data set, by its number of classes and the first of them. All other classes are things.
_STUFF = {
    (19, "road"): range(11),  # Cityscapes
    (133, "person"): range(80, 133),  # COCO
    (150, "wall"): (  # ADE20K
        *range(7), 9, 11, 13, 16, 17, 21, 25, 26, 28, 29, 34, 40, 46, 48, 51, 52, 54, 59, 60, 61, 63, 68, 77,
        79, 84, 91, 94, 96, 99, 100, 101, 105, 106, 109, 113, 114, 117, 122, 128, 131, 140, 141, 145,
    ),
    (65, "bird"): (*range(2, 8), *range(9, 19), *range(24, 32), 43, 58, 63, 64),  # Mapillary Vistas
}  # fmt: skip


def checkpoint_spec(folder: Path, name: str, finder: ModelSpec) -> ModelSpec:
    """`name` is the folder or the Hub id. `finder` is the model that lends its unknown objects."""
    config = read_json(folder / CONFIG_FILE)
    if not isinstance(config, dict) or not (kind := _KINDS.get(str(config.get("model_type")))):
        raise WildsegError(
            f"{name}: neither a wildseg model nor an EoMT, Mask2Former or SegFormer checkpoint"
        )
    # A Hub checkpoint goes by its commit, and not by the cache's path.
    backbone = str(folder.resolve()) if Path(name).is_dir() else f"{name.partition('@')[0]}@{folder.name}"
    settings = processor_settings(str(folder))
    hints = f"{Path(name).name} {config.get('_name_or_path', '')}".lower()
    try:
        labels = _labels(config)
        is_semantic = kind == "segformer" or _is_semantic(labels, hints, config, settings)
        things = _things(labels, hints, config, is_semantic=is_semantic)
        classes = ClassTable.of(Category(n, label, label in things) for n, label in enumerate(labels))
        size, crop = _sizes(kind, config, settings)
    except (KeyError, TypeError, ValueError, AttributeError, WildsegError) as error:
        raise WildsegError(f"{name}: its labels or sizes are faulty ({reason(error)})") from error
    architecture = f"{kind}-{'semantic' if is_semantic else 'panoptic'}"
    network = NetworkConfig(architecture, backbone, None, size, thingness=False, crop=crop)
    # Its reading has settled which segments there are; `known` tells those from the doubtful ones.
    known = 0.0 if is_semantic else {"eomt": 0.8, "mask2former": 0.5}[kind]
    thresholds = Thresholds(known, None, finder.thresholds.objectness, stuff_pixels=0)
    if len(things & coco_things()) < _SHARED_THINGS:  # what is familiar to the finder is then unknown
        finder = replace(finder, thresholds=replace(finder.thresholds, familiar_share=0.0))
    return ModelSpec(network, MethodConfig("supervised"), thresholds, classes, base=finder.as_finder())


def _labels(config: dict[str, Any]) -> list[str]:
    """A name that repeats, or that wildseg keeps for itself, gains its number."""
    given = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}  # transformers omits its default
    labels: list[str] = []
    for number in range(len(given)):
        label = Category.from_coco({"id": number, "name": given[str(number)]}, isthing=True)
        labels.append(f"{label.name} {number}" if label.name in labels or label.is_unknown else label.name)
    return labels


def _is_semantic(labels: list[str], hints: str, config: dict[str, Any], settings: dict[str, Any]) -> bool:
    """Whether a query stands for a whole class, and not for one object."""
    if "semantic" in hints or settings.get("do_split_image"):
        return True
    has_objects = "panoptic" in hints or "instance" in hints or config.get("things")
    return not (has_objects or coco_things() <= set(labels) or len(labels) == 133)


def _things(labels: list[str], hints: str, config: dict[str, Any], *, is_semantic: bool) -> set[str]:
    """The format does not say, unless the user adds a list of `things` to config.json."""
    if "things" in config:
        return set(config["things"])
    if stuff := _STUFF.get((len(labels), labels[0].lower())):
        return {label for number, label in enumerate(labels) if number not in stuff}
    if "instance" in hints:
        return set(labels)
    return set() if is_semantic else coco_things() | {"rider"}


def _sizes(kind: str, config: dict[str, Any], settings: dict[str, Any]) -> tuple[ImageSize, int | None]:
    """As its processor resizes, and the side of the square that an EoMT takes."""
    usual = 512 if kind == "segformer" else {"shortest_edge": 800, "longest_edge": 1333}
    size = settings.get("size") or usual
    if isinstance(size, int):
        size = {"height": size, "width": size} if kind == "segformer" else {"shortest_edge": size}
    crop = None
    pixels = None
    if kind == "eomt":
        short = crop = config.get("image_size", 640)
        long = _LONGEST_SIDE if settings.get("do_split_image") else crop
    elif size.get("height"):
        multiple = 1 if kind == "segformer" else SIZE_MULTIPLE
        short, long = (size[side] + -size[side] % multiple for side in ("height", "width"))
        pixels = short * long
    else:
        short, long = size["shortest_edge"], size.get("longest_edge") or _LONGEST_SIDE
    return from_table(ImageSize, {"short_side": short, "long_side": long, "pixels": pixels}, "size"), crop
