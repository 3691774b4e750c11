"""`teach`: a new model that also knows a class, from a few examples and with no training."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from wildseg.core.classes import Category, checked_name
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment
from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.groups import read_groups
from wildseg.media.crops import crop, squared
from wildseg.media.images import ImageSource, as_mask, read_image
from wildseg.model.exemplars import ExemplarClass, ExemplarConfig, Exemplars
from wildseg.model.model import Model
from wildseg.model.store import DEFAULT_MODEL, write_exemplars, write_spec
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, digest
from wildseg.support.hub import pinned
from wildseg.support.jobs import claim

log = logging.getLogger(__name__)

MAX_EXAMPLES = 100  # of a group: its most typical ones
Box = Sequence[float]


def teach(
    name: str,
    images: Sequence[ImageSource],
    out: PathLike,
    *,
    model: PathLike | Model | None = None,
    boxes: Sequence[Box] = (),
    masks: Sequence[ImageSource] = (),
    results: PathLike | None = None,
    group: int | None = None,
) -> Path:
    """Write to `out` a copy of `model` that also knows the class `name`.

    An image's example is its main object, or its entry in `boxes` (x, y, width, height) or `masks`.
    A `group` that `discover` found in `results` gives examples too; the run's model is then the default.
    """
    name = checked_name(name)
    images = [images] if isinstance(images, str | Path) else list(images)
    if (results is None) != (group is None):
        raise WildsegError("--results and --group go together")
    if not images and results is None:
        raise WildsegError("give photos of the object, or --results and --group")
    if (len(boxes) and len(masks)) or len(boxes) + len(masks) not in (0, len(images)):
        raise WildsegError(
            f"give one box for each of the {len(images)} photos, or one mask for each, or neither"
        )
    crops = []
    default = DEFAULT_MODEL
    if results is not None and group is not None:
        catalogue = Catalogue(Path(results))
        crops = group_crops(catalogue, read_groups(catalogue)[group].objects)
        default = catalogue.model_name
    model = model if isinstance(model, Model) else Model(model or default)
    _check_teachable(model, name)
    for place, source in enumerate(images):
        photo = read_image(source)
        title = str(source) if isinstance(source, str | Path) else f"photo {place + 1}"
        if len(boxes) or len(masks):
            box = _checked_box(
                boxes[place] if len(boxes) else _mask_box(masks[place], photo, title), photo, title
            )
        else:
            box = _main_box(model.segment(photo), title)
        crops.append(crop(photo, box))
    return write_taught(model, {name: crops}, Path(out))


def group_crops(catalogue: Catalogue, keys: Sequence[str]) -> list[np.ndarray]:
    return [catalogue.crop(key) for key in keys[:MAX_EXAMPLES]]


def write_taught(model: Model, examples: Mapping[str, list[np.ndarray]], out: Path) -> Path:
    for name in examples:
        _check_teachable(model, name)
    stored = model.stored[0]
    pixels = {name: squared(crops) for name, crops in examples.items()}
    earlier = stored.read_exemplars() or Exemplars(ExemplarConfig(pinned(model.describer_name)), {})
    entries = {entry.name: entry for entry in earlier.config.classes}
    embeddings = dict(earlier.embeddings)
    taught = list(stored.spec.taught)
    next_id = max(category.id for category in model.classes) + 1
    job = {
        "model": model.fingerprint(),
        "examples": digest([(n, hashlib.sha256(p.tobytes()).hexdigest()) for n, p in pixels.items()]),
    }
    with claim(out, job):
        for name, crops in pixels.items():
            added = model.describe(np.concatenate([crops, crops[:, :, ::-1]]))
            embeddings[name] = np.concatenate([embeddings.get(name, added[:0]), added])
            entries[name] = replace(entries.get(name, ExemplarClass(name)), is_taught=True)
            if name not in model.classes.by_name:
                taught.append(Category(next_id, name, isthing=True))
                next_id += 1
        config = replace(earlier.config, classes=tuple(entries.values()))
        write_exemplars(out, Exemplars(config, embeddings))
        stored.copy_weights(out)
        write_spec(
            out, replace(stored.spec, exemplars=config, taught=tuple(taught))
        )  # last: it marks the model whole
    return out


def _check_teachable(model: Model, name: str) -> None:
    if len(model.stored) > 1:
        raise WildsegError("an ensemble cannot be taught; teach each of its models")
    if model.stored[0].is_exported:
        raise WildsegError("an exported model cannot be taught; teach its source, and export that")
    if not (model.classes.things or model.stored[0].base):
        raise WildsegError(
            "this model finds no objects, so it cannot be taught one; train it with a thing class"
        )
    if name in model.classes.by_name and not model.classes[name].isthing:
        raise WildsegError(f"{name!r} is stuff in this model; only objects can be taught")


def _main_box(scene: Scene, title: str) -> tuple[float, ...]:
    height, width = scene.ids.shape

    def prominence(segment: Segment) -> float:
        x, y, box_width, box_height = segment.bbox
        off_centre = np.hypot((x + box_width / 2) / width - 0.5, (y + box_height / 2) / height - 0.5)
        return segment.area * (1 - off_centre) ** 2 * (2 if segment.is_unknown else 1)

    main = max((segment for segment in scene.segments if segment.isthing), key=prominence, default=None)
    if main is None:
        log.warning(
            "%s: no object was found, so the whole photo is the example; --box can name a part", title
        )
        return 0, 0, width, height
    log.info(
        "%s: the example is the object at %s, so far called %s",
        title,
        ",".join(map(str, main.bbox)),
        main.name,
    )
    return main.xyxy


def _mask_box(source: ImageSource, photo: np.ndarray, title: str) -> Box:
    mask = as_mask(source)
    if mask.shape != photo.shape[:2]:
        raise WildsegError(
            f"{title} is {photo.shape[1]}x{photo.shape[0]}, but its mask is {mask.shape[1]}x{mask.shape[0]}"
        )
    if not mask.any():
        raise WildsegError(f"{title}: its mask is empty")
    return cv2.boundingRect(mask.view(np.uint8))


def _checked_box(box: Box, photo: np.ndarray, title: str) -> tuple[float, ...]:
    height, width = photo.shape[:2]
    if (
        len(box) == 4
        and min(box[2:]) > 0
        and 0 <= box[0] <= width + 1 - box[2]
        and 0 <= box[1] <= height + 1 - box[3]
    ):
        return box[0], box[1], box[0] + box[2], box[1] + box[3]
    raise WildsegError(
        f"{title}: the box {list(box)} is not an x, y, width and height within {width}x{height}"
    )
