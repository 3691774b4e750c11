import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from wildseg.core.id_maps import areas_and_boxes, distinct, overlaps, renumber

VALUES = [-1, 0, 3, 4, 2**24 - 1]
PAIRS = arrays(
    np.int32, array_shapes(min_dims=2, max_dims=2).map(lambda hw: (2, *hw)), elements=st.sampled_from(VALUES)
)


@given(PAIRS, st.permutations(VALUES[2:]))
def test_runs_give_what_pixels_give(pair, listed):
    first, second = (sum((ids == value) * place for place, value in enumerate(listed, 1)) for ids in pair)
    assert np.array_equal(renumber(pair[0], listed), first) and distinct(pair[0]) == sorted(set(pair[0].flat))
    counts = np.histogram2d(first.ravel(), second.ravel(), [range(5)] * 2)[0]
    assert np.array_equal(overlaps(pair[0], listed, pair[1], listed), counts)
    areas, boxes = areas_and_boxes(pair[0], listed)
    assert areas.tolist() == counts.sum(axis=1)[1:].tolist()
    for box, found in zip(boxes.tolist(), ndimage.find_objects(first, 3), strict=True):
        rows, columns = found or (slice(0, 0),) * 2
        assert box == [columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start]
