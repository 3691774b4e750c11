"""Match one image's predicted segments with its true ones, by panopticapi's rules."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from wildseg.core import id_maps
from wildseg.core.boxes import box_iou
from wildseg.core.classes import UNKNOWN_NAME
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment
from wildseg.datasets.hidden import HiddenClasses
from wildseg.datasets.labels import Labels


@dataclass(frozen=True)
class Match:
    """A true positive; a miss, if there is no `predicted`; or a false positive, if there is no `true`."""

    true: Segment | None
    predicted: Segment | None
    iou: float = 0.0

    @property
    def segment(self) -> Segment:
        """The one whose class the match counts for."""
        segment = self.true or self.predicted
        assert segment is not None
        return segment


def match_segments(truth: Labels, prediction: Scene, hidden: HiddenClasses) -> list[Match]:
    """Classes pair by name, with the hidden ones pooled as unknown. Excused predictions are left out."""
    overlaps = count_overlaps(truth.scene, prediction)
    return match_overlaps(
        truth.scene.segments, prediction.segments, overlaps, hidden, truth.labels_background, truth.boxed_ids
    )


def match_overlaps(
    true: Sequence[Segment],
    predicted: Sequence[Segment],
    overlaps: np.ndarray,
    hidden: HiddenClasses,
    labels_background: bool = True,
    boxed_ids: Collection[int] = (),
) -> list[Match]:
    """The same for segments of any shape, such as tubes through a video, from their `count_overlaps`."""
    true_names = np.array([pooled_name(segment, hidden) for segment in true], object)
    predicted_names = np.array([pooled_name(segment, hidden) for segment in predicted], object)
    shared = overlaps[1:, 1:]
    areas = overlaps[:, 1:].sum(axis=0)
    on_void = overlaps[0, 1:]
    if not labels_background:
        # The known objects are all labelled, so only an unknown one can be right on the unlabelled area.
        on_void = on_void * (predicted_names == UNKNOWN_NAME)
    ious = shared / np.maximum(overlaps[1:].sum(axis=1)[:, None] + areas - shared - on_void, 1)
    for row, segment in enumerate(true):
        if segment.id in boxed_ids and predicted:
            ious[row] = box_iou(np.array([segment.xyxy]), np.array([other.xyxy for other in predicted]))[0]

    matches = []
    missed = dict(enumerate(true))
    unmatched = dict(enumerate(predicted))
    pairs = np.argwhere((ious > 0.5) & (true_names[:, None] == predicted_names)).tolist()
    for row, column in sorted(pairs, key=lambda pair: -ious[pair[0], pair[1]]):  # only boxes can compete
        if not true[row].iscrowd and row in missed and column in unmatched:
            matches.append(Match(missed.pop(row), unmatched.pop(column), float(ious[row, column])))
    matches += [Match(segment, None) for segment in missed.values() if not segment.iscrowd]

    # As in panopticapi, only the last crowd of each class excuses predictions.
    crowds = {true_names[row]: row for row, s in enumerate(true) if s.iscrowd and s.name not in hidden.unseen}
    for column, segment in unmatched.items():
        crowd = crowds.get(predicted_names[column])
        excused = on_void[column] + (0 if crowd is None else shared[crowd, column])
        if excused <= 0.5 * areas[column]:
            matches.append(Match(None, segment))
    return matches


def pooled_name(segment: Segment, hidden: HiddenClasses) -> str:
    return UNKNOWN_NAME if segment.name in hidden.unknown or segment.name in hidden.unseen else segment.name


def count_overlaps(truth: Scene, prediction: Scene) -> np.ndarray:
    """(1 + true segments, 1 + predicted segments) pixel counts; row and column 0 are void."""
    true_ids, predicted_ids = ([segment.id for segment in scene.segments] for scene in (truth, prediction))
    return id_maps.overlaps(truth.ids, true_ids, prediction.ids, predicted_ids)
