"""Find a model's thresholds on the held-out images.

Segments are painted by falling score, so one merge at a low threshold serves all higher ones.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from wildseg.core.classes import ClassTable
from wildseg.core.evidence import UNKNOWN_INDEX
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

_SCORES = tuple(percent / 100 for percent in range(15, 100, 5))
_STUFF_SCORES = (0.0, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8)
_STUFF_SHARES = (0.0, 0.002, 0.005, 0.01, 0.02)
_STAND_IN_SHARE = 0.25
_MIN_TRUE_SEGMENTS = 20  # with fewer, the recipe's threshold is a better guess than the data's

# Each match, with the area of its image.
type Matches = list[tuple[Match, int]]


def calibrate(
    predictor: Predictor, images: Iterable[HeldOut], settings: Validation, omissions: list[str]
) -> Thresholds:
    """`omissions` gains a line for each threshold that the images are too few to place."""
    best, classes = predictor.thresholds, predictor.classes
    if not classes.things:  # a semantic model is scored by its pixels, so it drops none
        return replace(best, stuff_score=0, stuff_pixels=0, stuff_share=0)
    trials: dict[str, Matches] = defaultdict(list)
    for image in images:
        for name, matches in _trials(predictor, image, settings):
            trials[name] += matches
    if "stand-in" in trials and not _are_enough(trials["unknown"]):
        trials["unknown"] = trials["stand-in"]

    for name in settings.calibrate:
        if _are_enough(trials[name]):
            best = _top(_curve(name, best, trials[name], classes), best)
        elif trials[name]:
            omissions.append(f"Too few held-out segments to calibrate the {name} threshold")
    return best


def _trials(predictor: Predictor, image: HeldOut, settings: Validation) -> Iterator[tuple[str, Matches]]:
    """For each threshold, the matches that one image gives when that threshold is at its lowest."""
    start, method = predictor.thresholds, predictor.family.method
    seen = next(predictor.read([image.photo], ImageView()))
    closed = start.without_unknowns()
    if "known" in settings.calibrate and settings.known_images.items() <= image.sample.tags.items():
        found = _matches(predictor, image, seen, replace(closed, known=_SCORES[0]))
        yield "known", [each for each in found if each[0].segment.isthing and not each[0].segment.is_unknown]
    if "stuff" in settings.calibrate and image.truth.labels_background:
        found = _matches(predictor, image, seen, replace(closed, stuff_score=0, stuff_share=0))
        yield "stuff", [each for each in found if not each[0].segment.isthing]
    # A method without rejection reports only the classes that it discovered, so none can stand in.
    if "unknown" in settings.calibrate and method.finds_unknowns and method.needs_rejection:
        low = replace(start, objectness=_SCORES[0])
        yield (
            "unknown",
            [each for each in _matches(predictor, image, seen, low) if each[0].segment.is_unknown],
        )
        if not start.familiar_share:  # or the finder would know them for what they are
            yield "stand-in", _stand_in_matches(predictor, image, seen, low)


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


def _curve(name: str, start: Thresholds, matches: Matches, classes: ClassTable) -> dict[Thresholds, float]:
    """The PQ of each value that the threshold could take."""
    if name == "stuff":
        pairs = itertools.product(_STUFF_SCORES, _STUFF_SHARES)
        options = [replace(start, stuff_score=score, stuff_share=share) for score, share in pairs]
    elif name == "known":
        options = [replace(start, known=score) for score in _SCORES]
    else:
        options = [replace(start, objectness=score) for score in _SCORES]
    pqs = [steady_pq(Tally([_thinned(matches, each)], classes, NONE_HIDDEN).counts()) for each in options]
    if name == "unknown":  # a few dozen objects give a jagged curve
        pqs = np.convolve(np.pad(pqs, 1, "edge"), np.ones(3) / 3, "valid").tolist()
    return dict(zip(options, pqs, strict=True))


def _thinned(matches: Matches, thresholds: Thresholds) -> Iterator[Match]:
    """As they would be, had only the predictions that pass been made."""
    for match, image_area in matches:
        if match.predicted is None or _passes(match.predicted, image_area, thresholds):
            yield match
        elif match.true:
            yield Match(match.true, None)


def _passes(segment: Segment, image_area: int, thresholds: Thresholds) -> bool:
    if not segment.isthing:
        return thresholds.accepts_stuff(segment.score, segment.area, image_area)
    return bool(
        thresholds.accepts(np.array(UNKNOWN_INDEX if segment.is_unknown else 0), np.array(segment.score))
    )


def _are_enough(matches: Matches) -> bool:
    return sum(match.true is not None for match, _ in matches) >= _MIN_TRUE_SEGMENTS


def _top(curve: dict[Thresholds, float], start: Thresholds) -> Thresholds:
    """Of equally good options the middle one; `start` if none finds anything."""
    top = max(curve.values())
    best = [option for option, pq in curve.items() if pq == top]
    return best[len(best) // 2] if top > 0 else start
