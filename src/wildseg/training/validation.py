"""Score a network on the held-out images, and find its thresholds there."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from wildseg.classes import ClassTable
from wildseg.datasets.labels import Labels
from wildseg.datasets.samples import Sample
from wildseg.datasets.splits import Split
from wildseg.evidence import Evidence
from wildseg.files import digest
from wildseg.fusion.merge import MergeOptions, is_stuff_kept, merge_evidence
from wildseg.inference.reader import Reading
from wildseg.inference.torch_reader import TorchBoxReader, TorchReader
from wildseg.inference.views import ImageView
from wildseg.metrics.matching import Match, match_segments
from wildseg.metrics.quality import Tally, quality
from wildseg.metrics.semantic import SemanticTally
from wildseg.openset.decision import Candidates, Thresholds
from wildseg.scene import Segment
from wildseg.training.corpus import Corpus, training_labels
from wildseg.training.examples import Examples
from wildseg.training.feature_cache import cached_reading
from wildseg.training.recipe import Recipe

_KNOWN = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
_STUFF_SCORES = (0.0, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7)
_STUFF_SHARES = (0.0, 0.002, 0.005, 0.01, 0.02)
_REJECTS = (0.05, 0.15, 0.3, 0.5)
_OBJECTNESS = (0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7)
_STAND_IN_SHARE = 0.25
_MIN_TRUE_PIXELS = 500  # hitting or missing a smaller speck would decide between checkpoints
_MIN_TRUE_SEGMENTS = 20  # with fewer, the recipe's threshold is a better guess than the data's


@dataclass(frozen=True)
class _HeldOut:
    sample: Sample
    truth: Labels
    reading: Reading
    reader: TorchReader

    def evidence(self, candidates: Candidates, thresholds: Thresholds) -> Evidence:
        return Evidence(
            self.reading.pixels, self.reading.objects(candidates, thresholds), self.reader.classes, False
        )

    def matches(self, candidates: Candidates, thresholds: Thresholds, split: Split) -> list[Match]:
        return _matches(self.truth, self.evidence(candidates, thresholds), thresholds, split)


def validate(examples: Examples, thresholds: Thresholds, in_time: Callable[[], bool]) -> dict[str, float]:
    """The scores of the network's own heads."""
    reader, thresholds = examples.reader, replace(thresholds, objectness=1.0)
    if isinstance(reader, TorchBoxReader):
        reader = reader.without_detector()
    held_out = _read(examples, reader, in_time)
    return held_out_scores(
        ((image.truth, image.evidence(image.reading.candidates(), thresholds)) for image in held_out),
        reader.classes,
        thresholds,
    )


def held_out_scores(
    images: Iterable[tuple[Labels, Evidence]], classes: ClassTable, thresholds: Thresholds
) -> dict[str, float]:
    """Known-class PQ, or mIoU if there are no things. `merit` is what picks checkpoints."""
    if not classes.things:
        return _semantic_scores(images, classes, thresholds)
    tally = Tally([_matches(truth, seen, thresholds, Split()) for truth, seen in images], classes, Split())
    counts = tally.counts()
    scores = {f"{group}_pq": quality(counts[tally.groups[group]])[0] for group in ("all", "things", "stuff")}
    scores["merit"] = _merit(counts[tally.groups["all"]])
    return {name: float(score) for name, score in scores.items() if np.isfinite(score)} | {
        "images": tally.images
    }


def headline(scores: dict[str, float]) -> tuple[str, float]:
    return ("mIoU", scores["miou"]) if "miou" in scores else ("PQ", scores.get("all_pq", 0))


def held_out_truth(sample: Sample, corpus: Corpus, recipe: Recipe) -> Labels:
    """No larger than the network sees it, so that scoring stays quick."""
    truth = training_labels(sample, corpus, recipe)
    size_hw = recipe.network.size.fit_hw(truth.scene.ids.shape)
    return truth.resized(size_hw) if truth.scene.ids.shape[0] > size_hw[0] else truth


def calibrate(examples: Examples, start: Thresholds, in_time: Callable[[], bool]) -> Thresholds:
    """The thresholds with the best held-out PQ.

    Users have no unknown labels, so in each image some known classes are forgotten and stand in for
    unknown ones. Segments are painted by falling score, so one merge at a low threshold serves all
    higher ones.
    """
    reader, settings = examples.reader, examples.recipe.validation
    if not reader.classes.things:  # a semantic model is scored by its pixels, so it drops none
        return replace(start, stuff_score=0, stuff_pixels=0, stuff_share=0)
    known, stuff, areas = [], [], []
    unknown: dict[float, list[list[Match]]] = {reject: [] for reject in _REJECTS}
    closed = replace(start, objectness=1.0)
    for image in _read(examples, reader, in_time):
        candidates = image.reading.candidates()
        if "known" in settings.calibrate and settings.known_images.items() <= image.sample.tags.items():
            found = image.matches(candidates, replace(closed, known=_KNOWN[0]), Split())
            known.append([match for match in found if match.segment.isthing])
        if "stuff" in settings.calibrate and image.truth.labels_background:
            found = image.matches(candidates, replace(closed, stuff_score=0, stuff_share=0), Split())
            stuff.append([match for match in found if not match.segment.isthing])
            areas.append(image.truth.scene.ids.size)
        # EOPSN reports only the classes that it discovered, so nothing can stand in for them.
        if "unknown" in settings.calibrate and reader.method not in ("supervised", "eopsn"):
            for reject, found in _stand_in_matches(image, start):
                unknown[reject].append(found)

    def merit(images: list[list[Match]], keeps: Callable[[Segment, int], bool]) -> float:
        kept = [[*_thinned(matches, keeps, place)] for place, matches in enumerate(images)]
        tally = Tally(kept, reader.classes, Split())
        return _merit(tally.counts())

    result = start
    if _enough(known):
        options = [replace(result, known=value) for value in _KNOWN]
        result = _best(options, result, lambda t: merit(known, lambda s, _: s.score >= t.known))
    if _enough(stuff):
        options = [
            replace(result, stuff_score=a, stuff_share=b)
            for a, b in itertools.product(_STUFF_SCORES, _STUFF_SHARES)
        ]
        result = _best(
            options, result, lambda t: merit(stuff, lambda s, i: is_stuff_kept(s.score, s.area, areas[i], t))
        )
    if _enough(unknown[_REJECTS[0]]):
        options = [
            replace(result, reject=a, objectness=b) for a, b in itertools.product(_REJECTS, _OBJECTNESS)
        ]
        result = _best(
            options, result, lambda t: merit(unknown[t.reject], lambda s, _: s.score > t.objectness)
        )
    return result


def _matches(truth: Labels, evidence: Evidence, thresholds: Thresholds, split: Split) -> list[Match]:
    found = match_segments(truth, merge_evidence(evidence, thresholds, truth.scene.ids.shape), split)
    # Stuff can only be judged where it is labelled.
    return [match for match in found if truth.labels_background or match.segment.isthing]


def _semantic_scores(
    images: Iterable[tuple[Labels, Evidence]], classes: ClassTable, thresholds: Thresholds
) -> dict[str, float]:
    tally, count = SemanticTally(classes.known), 0
    for truth, evidence in images:
        scene = merge_evidence(evidence, thresholds, truth.scene.ids.shape, MergeOptions(complete=True))
        tally.add(truth.scene.class_map(classes.known), scene.class_map(classes.known), None)
        count += 1
    miou = tally.scores(_MIN_TRUE_PIXELS).totals.get("miou", 0.0)
    return {"miou": miou, "merit": miou, "images": count}


def _read(examples: Examples, reader: TorchReader, in_time: Callable[[], bool]) -> Iterator[_HeldOut]:
    reader.network.eval()
    for sample in itertools.takewhile(lambda _: in_time(), examples.corpus.held_out):
        truth = held_out_truth(sample, examples.corpus, examples.recipe)
        yield _HeldOut(
            sample, truth, cached_reading(reader, sample.image_path, ImageView(), examples.cache), reader
        )


def _stand_in_matches(image: _HeldOut, start: Thresholds) -> Iterator[tuple[float, list[Match]]]:
    things, unknown = image.reader.classes.things, image.reader.classes.unknown
    draws = np.random.default_rng(int(digest(image.sample.image_path.name), 16)).random(len(things))
    forgotten = np.flatnonzero(draws < _STAND_IN_SHARE).tolist()
    split = Split(frozenset(things[index].name for index in forgotten))
    candidates = image.reading.candidates(forgotten)
    for reject in _REJECTS:
        found = image.matches(candidates, replace(start, reject=reject, objectness=_OBJECTNESS[0]), split)
        yield (
            reject,
            [
                replace(match, true=match.true and replace(match.true, category=unknown))
                for match in found
                if match.segment.is_unknown or match.segment.name in split.unknown
            ],
        )


def _thinned(matches: list[Match], keeps: Callable[[Segment, int], bool], image: int) -> Iterator[Match]:
    for match in matches:
        if match.predicted is None or keeps(match.predicted, image):
            yield match
        elif match.true:
            yield Match(match.true, None)


def _merit(counts: np.ndarray) -> float:
    """PQ averaged over classes is what is reported, but on few images the pooled PQ is far steadier."""
    return float(np.nan_to_num(quality(counts)[0] + quality(counts.sum(axis=0, keepdims=True))[0]) / 2)


def _best(options: list[Thresholds], start: Thresholds, merit: Callable[[Thresholds], float]) -> Thresholds:
    """Of equally good options the middle one; `start` if none finds anything."""
    merits = [merit(option) for option in options]
    best = [option for option, value in zip(options, merits, strict=True) if value == max(merits)]
    return best[len(best) // 2] if max(merits) > 0 else start


def _enough(images: list[list[Match]]) -> bool:
    return sum(match.true is not None for matches in images for match in matches) >= _MIN_TRUE_SEGMENTS
