import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from wildseg import Category, ClassTable, Objects, PixelProbs
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.core.thresholds import Thresholds
from wildseg.fusion.merge import merge

CLASSES = ClassTable.of([Category(1, "cat", True), Category(2, "dog", True), Category(9, "sky", False)])
THING, SKY, VOID = range(3)


def merged(channels, spans, **thresholds):
    """One row of pixels. Each span is (start, end, class index, score)."""
    width = len(channels)
    pixels = PixelProbs(np.eye(3, dtype=np.float32)[:, None, channels] * 0.7 + 0.1)
    table = np.array(spans, float).reshape(-1, 4)
    windows = np.array([[start / width, 0, end / width, 1] for start, end, *_ in spans]).reshape(-1, 4)
    masks = np.ones((len(spans), 2, 2), np.float32)
    objects = Objects(windows, masks, table[:, 2].astype(int), table[:, 3], np.ones((len(spans), 1)))
    scene, _ = merge(pixels, objects, CLASSES, Thresholds(**{"stuff_pixels": 1} | thresholds), (1, width))
    initials = {segment.id: segment.name[0] for segment in scene.segments}
    return "".join(initials.get(value, ".") for value in scene.ids[0])


def test_the_better_object_keeps_the_overlap():
    assert merged([THING] * 8, [(0, 4, 0, 0.6), (2, 6, 1, 0.9)]) == "ccdddd.."


def test_an_object_that_is_mostly_taken_is_skipped():
    assert merged([THING] * 8, [(1, 4, 0, 0.6), (2, 6, 1, 0.9)]) == "..dddd.."


def test_a_small_object_can_go_in_front_of_a_surer_large_one():
    spans = [(0, 8, 0, 0.99), (2, 3, 1, 0.9)]
    assert merged([THING] * 8, spans) == "cccccccc"
    assert merged([THING] * 8, spans, small_first=0.05) == "ccdccccc"


def test_known_objects_come_before_stuff_and_stuff_before_unknowns():
    spans = [(0, 2, 0, 0.5), (3, 7, UNKNOWN_INDEX, 0.99)]
    assert merged([SKY] * 4 + [VOID] * 4, spans) == "ccssuuu."
    assert merged([SKY] * 6 + [VOID] * 2, spans) == "ccssss.."


def test_favoured_stuff_takes_the_void_but_no_unknown_object():
    spans = [(4, 6, UNKNOWN_INDEX, 0.9)]
    assert merged([SKY] * 2 + [THING] * 6, spans) == "ss..uu.."
    assert merged([SKY] * 2 + [THING] * 6, spans, stuff_odds=9) == "ssssuuss"  # 0.1 * 9 > 0.8
    assert merged([SKY] * 8, spans, stuff_odds=9) == "ssssuuss"


def test_small_or_doubtful_stuff_stays_void():
    channels = [SKY] * 3 + [VOID]
    assert merged(channels, [], stuff_pixels=3, stuff_share=0.75, stuff_score=0.79) == "sss."
    for stricter in ({"stuff_pixels": 4}, {"stuff_share": 0.8}, {"stuff_score": 0.81}):
        assert merged(channels, [], **stricter) == "...."


def test_padding_is_not_stretched_over_the_image():
    probs = np.eye(3, dtype=np.float32)[:, None, [SKY, SKY, VOID, VOID]]
    none = Objects(np.zeros((0, 4)), np.zeros((0, 2, 2)), np.zeros(0, int), np.zeros(0), np.zeros((0, 1)))
    scene, _ = merge(PixelProbs(probs, (1.0, 0.5)), none, CLASSES, Thresholds(stuff_pixels=1), (3, 10))
    assert [(segment.area, segment.bbox) for segment in scene.segments] == [(30, (0, 0, 10, 3))]


@given(st.integers(0, 2**32))
def test_a_mask_is_pasted_as_torch_would_resize_it(seed):
    mask = np.random.default_rng(seed).random((1, 5, 5), np.float32)
    objects = Objects(np.array([[0.25, 0, 0.75, 1]]), mask, np.array([0]), np.array([0.9]), np.ones((1, 1)))
    scene, _ = merge(
        PixelProbs(np.eye(3, dtype=np.float32)[:, :1, None]), objects, CLASSES, Thresholds(), (20, 40)
    )
    expected = torch.nn.functional.interpolate(torch.tensor(mask)[None], (20, 20), mode="bilinear")[
        0, 0
    ].numpy()
    clear = abs(expected - 0.5) > 0.01
    assert np.array_equal((scene.ids[:, 10:30] > 0)[clear], (expected > 0.5)[clear])
    assert scene.segments[0].area == np.count_nonzero(scene.ids[:, 10:30]) == np.count_nonzero(scene.ids)


def test_a_large_picture_is_merged_smaller_and_measured_at_its_own_size():
    probs = np.float32([0, 1, 0])[:, None, None]
    objects = Objects(
        np.array([[0.25, 0.5, 0.75, 1]]), np.ones((1, 4, 4), "f"), np.array([0]), np.ones(1), np.ones((1, 1))
    )
    classes = ClassTable.of([Category(1, "cat", True), Category(2, "sky", False)])
    scene, _ = merge(PixelProbs(probs), objects, classes, Thresholds(), (2000, 4000))
    assert [(s.name, s.area, s.bbox) for s in scene.segments] == [
        ("cat", 2_000_000, (1000, 1000, 2000, 1000)),
        ("sky", 6_000_000, (0, 0, 4000, 2000)),
    ]
    assert scene.ids.shape == (2000, 4000) and scene.mask(scene.segments[0]).sum() == 2_000_000
