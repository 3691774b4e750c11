import numpy as np

from wildseg import Category
from wildseg.core.scene import Scene
from wildseg.core.segment import Segment, measure
from wildseg.metrics.anomaly import AnomalyTally


def test_false_unknowns_leave_out_known_objects_and_true_anomalies():
    car, road, unknown = Category(1, "car", True), Category(2, "road", False), Category(9, "unknown", True)
    ids = np.array([[1, 1, 2, 2, 3, 3, 4, 4, 5, 5]], np.int32)
    truth = np.array([[0, 0, 0, 0, 0, 0, 1, 1, 0, 255]])
    segments = [Segment(n, category) for n, category in enumerate([car, road, *[unknown] * 3], 1)]
    tally = AnomalyTally()
    for scene in (Scene(ids, measure(segments, ids)), Scene(0 * ids, ())):
        tally.add(truth == 0, truth == 1, 0 * ids, scene)
    assert (tally.scores()["false_unknowns"], tally.scores()["false_objects"]) == (0.5, 1)
