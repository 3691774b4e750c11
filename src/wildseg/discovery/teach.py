"""`teach`: a new model that also knows a class, from a few examples or from its name, with no training."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wildseg.core.classes import Category, checked_name
from wildseg.discovery.catalogue import Catalogue
from wildseg.discovery.examples import Box, boxed_examples, main_examples, masked_examples
from wildseg.discovery.groups import read_groups
from wildseg.media.arrays import AnyImage, is_batch
from wildseg.media.contact_sheet import save_crops
from wildseg.media.crops import squared
from wildseg.media.images import ImageSource
from wildseg.model.exemplars import ExemplarClass, ExemplarConfig, Exemplars
from wildseg.model.model import Model
from wildseg.model.named_classes import named_class
from wildseg.model.store import DEFAULT_MODEL, write_exemplars, write_spec
from wildseg.naming.matching import TextMatcher, checked_text
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, digest
from wildseg.support.hub import pinned
from wildseg.support.jobs import claim

log = logging.getLogger(__name__)

MAX_EXAMPLES = 100  # of a group: its most typical ones
EXAMPLES_SHEET = "examples.jpg"
_SHOWN_EXAMPLES = 120


def teach(
    name: str,
    images: AnyImage | Iterable[AnyImage] = (),
    out: PathLike | None = None,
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
    With no example, the class is whatever looks like its name.
    """
    name = checked_name(name)
    photos, masks = _listed(images), _listed(masks)
    boxes = [boxes] if len(boxes) and np.isscalar(boxes[0]) else boxes
    if out is None:
        raise WildsegError("give `out`, a new folder for the taught model")
    if (results is None) != (group is None):
        raise WildsegError("--results and --group go together")
    if (len(boxes) and masks) or len(boxes) + len(masks) not in (0, len(photos)):
        raise WildsegError(
            f"give one box for each of the {len(photos)} photos, or one mask for each, or neither"
        )
    crops = []
    default = DEFAULT_MODEL
    if results is not None and group is not None:
        catalogue = Catalogue(Path(results))
        crops = group_crops(catalogue, read_groups(catalogue)[group].objects)
        default = catalogue.model_name
    model = model if isinstance(model, Model) else Model(model or default)
    _check_teachable(model, name)
    if len(boxes):
        crops += boxed_examples(photos, boxes)
    elif masks:
        crops += masked_examples(photos, masks)
    elif photos:
        crops += main_examples(photos, name, model)
    return write_taught(model, {name: crops}, Path(out)) if crops else _write_named(model, name, Path(out))


def group_crops(catalogue: Catalogue, keys: Sequence[str]) -> list[np.ndarray]:
    return [catalogue.crop(key) for key in keys[:MAX_EXAMPLES]]


def write_taught(model: Model, examples: Mapping[str, list[np.ndarray]], out: Path) -> Path:
    """Examples add to a class's earlier ones, and replace its name if it had only that."""
    for name in examples:
        _check_teachable(model, name)
    pixels = {name: squared(crops) for name, crops in examples.items()}
    hashes = [(name, hashlib.sha256(each.tobytes()).hexdigest()) for name, each in pixels.items()]
    with claim(out, {"model": model.fingerprint(), "examples": digest(hashes)}):
        exemplars = _exemplars(model)
        earlier = {entry.name: entry for entry in exemplars.pictured.config.classes}
        for name, crops in pixels.items():
            added = model.describe(np.concatenate([crops, crops[:, :, ::-1]]))
            embeddings = np.concatenate([exemplars.embeddings[name], added]) if name in earlier else added
            entry = replace(earlier.get(name, ExemplarClass(name)), is_taught=True)
            exemplars = exemplars.with_class(entry, embeddings)
        _save_examples(examples, out / EXAMPLES_SHEET)
        _write_model(model, exemplars, out)
    return out


def _write_named(model: Model, name: str, out: Path) -> Path:
    things = [thing.name for thing in model.classes.things]
    if name.casefold() in map(str.casefold, things):
        raise WildsegError(f"this model knows {name!r} already; give photos of it to teach it more")
    checked_text(name)
    with claim(out, {"model": model.fingerprint(), "examples": digest(name)}):
        log.info("There are no photos, so %s is taught by its name alone", name)
        _write_model(model, _exemplars(model).with_class(*named_class(name, things, TextMatcher())), out)
    return out


def _listed(images: Any) -> list[Any]:
    return list(images) if is_batch(images) else [images]


def _exemplars(model: Model) -> Exemplars:
    return model.stored[0].read_exemplars() or Exemplars(ExemplarConfig(pinned(model.describer_name)), {})


def _save_examples(examples: Mapping[str, list[np.ndarray]], path: Path) -> None:
    each = max(_SHOWN_EXAMPLES // len(examples), 1)
    shown = {
        f"{name} {n}": crop for name, crops in examples.items() for n, crop in enumerate(crops[:each], 1)
    }
    log.info("The examples are shown in %s", save_crops(list(shown.values()), list(shown), path))


def _write_model(model: Model, exemplars: Exemplars, out: Path) -> None:
    stored = model.stored[0]
    new = [
        entry.name
        for entry in exemplars.config.classes
        if entry.is_taught and entry.name not in model.classes.by_name
    ]
    first_id = max(category.id for category in model.classes) + 1
    added = (Category(id, name, isthing=True) for id, name in enumerate(new, first_id))
    write_exemplars(out, exemplars)
    stored.copy_weights(out)
    # Last, since it marks the model whole.
    write_spec(out, replace(stored.spec, exemplars=exemplars.config, taught=(*stored.spec.taught, *added)))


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
