"""Several data sets as one run's data: one class table, hidden classes gone, some images held out."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wildseg.core.classes import UNKNOWN_NAME, ClassTable
from wildseg.core.scene import VOID_ID
from wildseg.datasets.hidden import HiddenClasses, HiddenSpec, parse_hidden
from wildseg.datasets.labels import (
    IGNORED_ID,
    Labels,
    check_same_size,
    check_some_pixel_is_labelled,
    read_labels,
)
from wildseg.datasets.layouts import open_dataset, validation_split
from wildseg.datasets.samples import Dataset, Sample
from wildseg.datasets.tables import remapped_to_vspw
from wildseg.media.images import upright_size_hw
from wildseg.methods.method import open_method
from wildseg.networks.family import family_of
from wildseg.support.errors import WildsegError
from wildseg.support.files import PathLike, content_digest, digest
from wildseg.training.recipe import Recipe

log = logging.getLogger(__name__)

_HELD_OUT_PER_MINUTE = 12  # more would spend a short run on scoring
_COUNTED_IMAGES = 500


@dataclass(frozen=True)
class Corpus:
    classes: ClassTable
    hidden: HiddenClasses
    training: tuple[Sample, ...]
    epoch: tuple[int, ...]  # indices into `training`; those of small data sets repeat
    held_out: tuple[Sample, ...]
    labelled: int  # so many of `training` come first, and have true labels; a model labelled the rest

    def with_pseudo_labels(self, samples: Sequence[Sample], labelled_share: float) -> Corpus:
        """The true labels repeat until they make up at least their share of an epoch."""
        repeats = math.ceil(labelled_share * len(samples) / ((1 - labelled_share) * len(self.epoch)))
        added = range(len(self.training), len(self.training) + len(samples))
        return replace(
            self, training=(*self.training, *samples), epoch=(*self.epoch * max(repeats, 1), *added)
        )

    @property
    def has_only_boxes(self) -> bool:
        """Whether there are objects, and none has a mask."""
        return bool(self.classes.things) and not any(
            annotation.category.isthing and (sample.label_format != "instances" or annotation.segmentation)
            for sample in self.training
            for annotation in sample.annotations
        )

    def class_counts(self) -> Counter[str]:
        """The number of training annotations, by class name."""
        return Counter(
            annotation.category.name for sample in self.training for annotation in sample.annotations
        )

    def check_suits(self, recipe: Recipe) -> None:
        if self.hidden.names and recipe.network.detector:
            raise WildsegError(
                "--unknown cannot hide classes from a recipe's detector, which was trained on them"
            )
        if self.has_only_boxes and not (family_of(recipe.network).learns_from_boxes or recipe.mask_teacher):
            raise WildsegError("this network learns from masks, and no object in the data has one")

    def fingerprint(self) -> str:
        samples = (*self.training, *self.held_out)
        # A class mask's annotations only repeat the class list.
        parts = (
            (s.image_id, s.image_path.name, s.legend is None and s.annotations, s.blanks) for s in samples
        )
        files = [s.label_path for s in samples if s.label_format != "instances"]
        masks = content_digest([*files, *(s.object_path for s in samples if s.object_path)])
        return digest(self.classes, [digest(*part) for part in parts], masks)


def gather_corpus(sources: Sequence[PathLike], part: str, unknown: HiddenSpec, recipe: Recipe) -> Corpus:
    datasets = [_opened(source, part, recipe) for source in sources]
    listed = ClassTable.union(dataset.classes for dataset in datasets)
    hidden = parse_hidden(unknown, listed)
    groups = [_usable(hidden.apply(dataset), recipe) for dataset in datasets]
    samples = [sample for group in groups for sample in group]
    labelled = {name for sample in samples for name in _class_names(sample)}
    if not labelled:
        raise WildsegError("the data has no annotations of known classes to learn from")
    check_some_pixel_is_labelled(samples)
    classes = listed.without(hidden.names)
    absent = [category.name for category in classes.known if category.name not in labelled]
    if absent and not recipe.network.detector and not recipe.classes:
        log.info("Left out, having no annotations: %s", ", ".join(absent))
        classes = classes.without(absent)

    held_out: list[Sample] = []
    unsplit: list[Sample] = []
    for source, group in zip(sources, groups, strict=True):
        if recipe.validation.own_split and part == "train" and (name := validation_split(source)):
            own = hidden.apply(_opened(source, name, recipe))
            held_out += _usable(own.without(own.classes.by_name.keys() - classes.by_name.keys()), recipe)
        else:
            unsplit += group
    held_out = _by_hash(held_out + _hold_out(unsplit, recipe))[: _most_held_out(recipe)]
    held_paths = {sample.image_path.resolve() for sample in held_out}
    training: list[Sample] = []
    epoch: list[int] = []
    for group in filter(None, groups):
        kept = [sample for sample in group if sample.image_path.resolve() not in held_paths]
        repeats = (
            round(math.sqrt(max(map(len, groups)) / len(group))) if recipe.sampling.balance_datasets else 1
        )
        places = [
            place
            for place, sample in enumerate(kept, len(training))
            for _ in range(recipe.sampling.unknown_repeats if _has_unknown(sample) else 1)
        ]
        epoch += places * repeats
        training += kept
    if not training:
        raise WildsegError("no image is left to train on; lower validation.share")
    return Corpus(classes, hidden, tuple(training), tuple(epoch), tuple(held_out), len(training))


def training_labels(sample: Sample, corpus: Corpus, recipe: Recipe) -> Labels:
    labels = read_labels(sample)
    check_same_size(sample, labels, upright_size_hw(sample.image_path))
    if recipe.classes:  # an unmatched pixel is no void: it may belong to a class of the table
        labels.scene.ids[labels.scene.ids == VOID_ID] = IGNORED_ID
        return replace(labels, labels_background=True)
    # With no stuff class, the background is unlabelled whatever the format.
    return labels if corpus.classes.stuff else replace(labels, labels_background=False)


def stuff_pixel_counts(corpus: Corpus, recipe: Recipe) -> np.ndarray:
    """(S,), over an even sample of the training images."""
    counts: Counter[str] = Counter()
    for sample in corpus.training[:: math.ceil(len(corpus.training) / _COUNTED_IMAGES)]:
        counts.update({s.name: s.area for s in training_labels(sample, corpus, recipe).scene.segments})
    return np.array([counts[category.name] for category in corpus.classes.stuff])


def _opened(source: PathLike, part: str, recipe: Recipe) -> Dataset:
    dataset = open_dataset(source, part)
    if recipe.classes:
        dataset = remapped_to_vspw(dataset)
    # The baselines know unknown objects only as void.
    if not open_method(recipe.method).learns_objectness and dataset.classes[UNKNOWN_NAME].is_unknown:
        return dataset.without([UNKNOWN_NAME])
    return dataset


def _usable(dataset: Dataset, recipe: Recipe) -> list[Sample]:
    samples = list(dataset.samples)
    if recipe.sampling.skip_images_without_objects:
        samples = [s for s in samples if any(a.category.isthing and not a.iscrowd for a in s.annotations)]
    missing = [path for s in samples for path in (s.image_path, s.label_path) if not path.is_file()]
    if missing:
        others = f", and {len(missing) - 1} more; `wildseg check` lists them" if len(missing) > 1 else ""
        raise WildsegError(f"{missing[0]}: no such file{others}")
    return samples


def _hold_out(samples: list[Sample], recipe: Recipe) -> list[Sample]:
    """A rare class keeps its images."""
    share = recipe.validation.share
    least = min(2, len(samples) // 4) if share else 0  # one image alone is a poor judge
    wanted = min(max(int(share * len(samples)), least), _most_held_out(recipe))
    images_left = Counter(name for sample in samples for name in _class_names(sample))
    held_out: list[Sample] = []
    for sample in _by_hash(samples):
        if len(held_out) == wanted:
            break
        if all(images_left[name] > 2 for name in _class_names(sample)):
            images_left.subtract(_class_names(sample))
            held_out.append(sample)
    return held_out


def _most_held_out(recipe: Recipe) -> int:
    most = recipe.validation.max_images if recipe.validation.share else 0
    minutes = recipe.schedule.minutes
    return min(most, math.ceil(_HELD_OUT_PER_MINUTE * minutes)) if minutes else most


def _by_hash(samples: list[Sample]) -> list[Sample]:
    """In an order that no seed changes."""
    return sorted(samples, key=lambda sample: digest(sample.image_path.name))


def _has_unknown(sample: Sample) -> bool:
    return any(annotation.category.is_unknown for annotation in sample.annotations)


def _class_names(sample: Sample) -> set[str]:
    return {
        annotation.category.name for annotation in sample.annotations if not annotation.category.is_unknown
    }
