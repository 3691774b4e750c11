"""SAM 2.1 draws masks for the training objects that have only a box. They are model-labelled."""

import functools
import logging
import math
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from wildseg.core.grids import WHOLE, stretch
from wildseg.datasets.labels import read_labels
from wildseg.datasets.outlines import encoded_mask
from wildseg.datasets.samples import Annotation, Sample
from wildseg.media.images import read_image
from wildseg.networks.frozen.sam import SamRefiner
from wildseg.support.files import digest, read_json, stamp, write_json
from wildseg.support.processes import Team
from wildseg.support.progress import progress_bar
from wildseg.training.corpus import Corpus
from wildseg.training.recipe import Recipe

log = logging.getLogger(__name__)

_TIME_SHARE = 0.4


def with_drawn_masks(
    corpus: Corpus, recipe: Recipe, cache: Path, team: Team, device: torch.device, omissions: list[str]
) -> Corpus:
    """Each image's masks are cached. Those that the time does not allow keep their boxes."""
    paths = {
        place: cache / f"{digest(recipe.mask_teacher, stamp(s.image_path), s.annotations)}.masks.json"
        for place, s in enumerate(corpus.training)
        if s.label_format == "instances" and any(map(_is_box, s.annotations))
    }
    deadline = time.monotonic() + _TIME_SHARE * 60 * (recipe.schedule.minutes or math.inf)
    sam = functools.cache(lambda: SamRefiner(str(recipe.mask_teacher), device))
    own = team.own(list(paths))
    with progress_bar(shown=team.is_first) as bar:
        for place in bar.track(own, description="Drawing masks"):
            if not paths[place].exists() and time.monotonic() < deadline:
                write_json(paths[place], _outlines(corpus.training[place], sam()))
    team.wait()
    training = list(corpus.training)
    drawn = [place for place, path in paths.items() if path.exists()]
    for place in drawn:
        outlines = read_json(paths[place])
        listed = enumerate(training[place].annotations, 1)
        annotations = (replace(a, segmentation=outlines.get(str(n), a.segmentation)) for n, a in listed)
        training[place] = replace(training[place], annotations=tuple(annotations))
    if team.is_first:
        log.info("SAM drew the masks of %d of the %d images that have bare boxes", len(drawn), len(paths))
    if len(drawn) < len(paths):
        omissions.append(f"The time ran out in drawing masks, after {len(drawn)} of {len(paths)} images")
    return replace(corpus, training=tuple(training))


def _is_box(annotation: Annotation) -> bool:
    return annotation.segmentation is None and not annotation.iscrowd


def _outlines(sample: Sample, sam: SamRefiner) -> dict[int, dict[str, object]]:
    """By the annotation's number. Of SAM's readings, the one whose extent is nearest to the box."""
    scene = read_labels(sample).scene
    outlines = {}
    boxed = [s for s in scene.segments if s.isthing and _is_box(sample.annotations[s.id - 1])]
    if not boxed:
        return {}
    boxes = np.array([segment.xyxy for segment in boxed])
    size_hw = (scene.ids.shape[0], scene.ids.shape[1])
    readings = sam.logits(read_image(sample.image_path), boxes / (size_hw[::-1] * 2))
    for segment, box, logits in zip(boxed, boxes, readings, strict=True):
        masks = [stretch(each, WHOLE, WHOLE, size_hw) > 0 for each in logits]
        extents = np.array([segment.measured(mask).xyxy for mask in masks])
        left, top, right, bottom = map(int, box)
        inside = np.zeros(size_hw, bool)
        inside[top:bottom, left:right] = masks[np.abs(extents - box).sum(axis=1).argmin()][
            top:bottom, left:right
        ]
        if inside.any():
            outlines[segment.id] = encoded_mask(inside)
    return outlines
