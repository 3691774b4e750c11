"""Find a model's thresholds on the held-out images.

Segments are painted by falling score, so one merge at a low threshold serves all higher ones.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.segment import Segment
from wildseg.core.thresholds import Thresholds
from wildseg.datasets.hidden import HiddenClasses
from wildseg.metrics.matching import Match
from wildseg.metrics.quality import Tally
from wildseg.model.predictor import Predictor, ViewReading
from wildseg.model.views import ImageView
from wildseg.support.files import digest
from wildseg.training.recipe import Validation
from wildseg.training.validation import NONE_HIDDEN, HeldOut, matches_of, steady_pq

_KNOWN = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
_STUFF_SCORES = (0.0, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7)
_STUFF_SHARES = (0.0, 0.002, 0.005, 0.01, 0.02)
_OBJECTNESS = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
_STAND_IN_SHARE = 0.25
_MIN_TRUE_SEGMENTS = 20  # with fewer, the recipe's threshold is a better guess than the data's

# Each match, with the area of its image.
type Matches = list[tuple[Match, int]]


def calibrate(
    predictor: Predictor, images: Iterable[HeldOut], settings: Validation, omissions: list[str]
) -> Thresholds:
    """`omissions` gains a line for each threshold that the images are too few to place."""
    start, classes, method = predictor.thresholds, predictor.classes, predictor.family.method
    if not classes.things:  # a semantic model is scored by its pixels, so it drops none
        return replace(start, stuff_score=0, stuff_pixels=0, stuff_share=0)
    known: Matches = []
    stuff: Matches = []
    real: Matches = []
    stand_ins: Matches = []
    closed = start.without_unknowns()
    for image in images:
        seen = next(predictor.read([image.photo], ImageView()))
        if "known" in settings.calibrate and settings.known_images.items() <= image.sample.tags.items():
            found = _matches(predictor, image, seen, replace(closed, known=_KNOWN[0]))
            known += [each for each in found if each[0].segment.isthing and not each[0].segment.is_unknown]
        if "stuff" in settings.calibrate and image.truth.labels_background:
            found = _matches(predictor, image, seen, replace(closed, stuff_score=0, stuff_share=0))
            stuff += [each for each in found if not each[0].segment.isthing]
        # A method without rejection reports only the classes that it discovered, so none can stand in.
        if "unknown" in settings.calibrate and method.finds_unknowns and method.needs_rejection:
            low = replace(start, objectness=_OBJECTNESS[0])
            real += [each for each in _matches(predictor, image, seen, low) if each[0].segment.is_unknown]
            stand_ins += _stand_in_matches(predictor, image, seen, low)

    for name, groups in {"known": [known], "stuff": [stuff], "unknown": [real, stand_ins]}.items():
        if any(groups) and not any(map(_are_enough, groups)):
            omissions.append(f"Too few held-out segments to calibrate the {name} threshold")

    best = start
    options = [replace(best, known=value) for value in _KNOWN]
    best = _best(options, best, lambda t: _pq(known, classes, lambda s, _: s.score >= t.known))
    options = [
        replace(best, stuff_score=a, stuff_share=b)
        for a, b in itertools.product(_STUFF_SCORES, _STUFF_SHARES)
    ]
    best = _best(
        options, best, lambda t: _pq(stuff, classes, lambda s, area: t.accepts_stuff(s.score, s.area, area))
    )
    # Real unknown objects are the aim, but a few dozen are too few to place the threshold alone.
    options = [replace(best, objectness=value) for value in _OBJECTNESS]
    return _best(
        options,
        best,
        lambda t: sum(
            _pq(unknown, classes, lambda s, _: s.score > t.objectness) for unknown in (real, stand_ins)
        ),
    )


def _matches(
    predictor: Predictor,
    image: HeldOut,
    seen: ViewReading,
    thresholds: Thresholds,
    hidden: HiddenClasses = NONE_HIDDEN,
) -> Matches:
    evidence = replace(predictor, thresholds=thresholds).decide(image.photo, [seen])
    return [
        (match, image.truth.scene.ids.size) for match in matches_of(image.truth, evidence, thresholds, hidden)
    ]


def _stand_in_matches(
    predictor: Predictor, image: HeldOut, seen: ViewReading, thresholds: Thresholds
) -> Matches:
    """In each image, some known classes are forgotten, and stand in for unknown ones."""
    things, unknown = predictor.classes.things, predictor.classes.unknown
    draws = np.random.default_rng(int(digest(image.sample.image_path.name), 16)).random(len(things))
    forgotten = np.flatnonzero(draws < _STAND_IN_SHARE).tolist()
    hidden = HiddenClasses(frozenset(things[index].name for index in forgotten))
    found = _matches(predictor, image, seen._replace(known=seen.known.without(forgotten)), thresholds, hidden)
    return [
        (replace(match, true=match.true and replace(match.true, category=unknown)), area)
        for match, area in found
        if match.segment.is_unknown or match.segment.name in hidden.unknown
    ]


def _pq(matches: Matches, classes: ClassTable, keeps: Callable[[Segment, int], bool]) -> float:
    """If only the predictions that `keeps` were made; 0 if there is too little truth to tell."""

    def thinned() -> Iterator[Match]:
        for match, area in matches:
            if match.predicted is None or keeps(match.predicted, area):
                yield match
            elif match.true:
                yield Match(match.true, None)

    if not _are_enough(matches):
        return 0.0
    return steady_pq(Tally([thinned()], classes, NONE_HIDDEN).counts())


def _are_enough(matches: Matches) -> bool:
    return sum(match.true is not None for match, _ in matches) >= _MIN_TRUE_SEGMENTS


def _best(options: list[Thresholds], start: Thresholds, pq: Callable[[Thresholds], float]) -> Thresholds:
    """Of equally good options the middle one; `start` if none finds anything."""
    scores = [pq(option) for option in options]
    best = [option for option, score in zip(options, scores, strict=True) if score == max(scores)]
    return best[len(best) // 2] if max(scores) > 0 else start
