import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from videos import BLUE, CLASSES, GREEN, RED, ColourModel, changed, guessing, picture

from wildseg import PixelProbs, WildsegError
from wildseg.core.evidence import UNKNOWN_INDEX, Evidence
from wildseg.media.frames import Frame
from wildseg.video.checkpoint import load_key_frame, save_key_frame
from wildseg.video.motion import MotionMeter, small_grey


def things(scene):
    return {segment.name: segment.id for segment in scene.segments if segment.isthing}


def test_ids_hold_and_masks_follow_between_key_frames():
    model, lefts = ColourModel(), range(4, 124, 2)
    scenes = list(model.stream((picture((RED, left, 10), (GREEN, 130 - left, 60)) for left in lefts), fps=30))
    assert model.calls == 9 and scenes[-1].time == pytest.approx(59 / 30)
    assert all(things(scene) == {"red": 1, "unknown": 3} for scene in scenes)
    for scene, left in zip(scenes, lefts, strict=True):
        assert (scene.ids[10:34, left : left + 24] == 1).mean() > 0.7  # 0.4 if it stood still
        assert all(segment.area == scene.mask(segment).sum() for segment in scene.segments)


@pytest.mark.parametrize("fps", [1, 4, 15, 24, 29.97, 60])
def test_a_new_object_shows_within_a_quarter_of_a_second(fps):
    frames = [picture(), *[picture((RED, 40, 40))] * 20]
    first = next(scene.time for scene in ColourModel().stream(frames, fps=fps) if things(scene))
    assert first - 1 / fps < 0.25


@pytest.mark.parametrize(("options", "calls"), [({"fps": 1}, 6), ({"every_frame": True}, 6), ({}, 2)])
def test_the_network_runs_on_all_frames_only_if_slow_or_asked(options, calls):
    model = ColourModel()
    assert len(list(model.stream([picture()] * 6, **options))) == 6 and model.calls == calls


def test_a_cut_calls_the_network_and_carries_nothing_over():
    frames = [picture((RED, 40, 40))] * 10 + [picture((BLUE, 40, 40), seed=5)] * 2
    frames[10:] = [
        np.where(np.ptp(f, axis=2, keepdims=True) > 0, f, f // 5).astype(np.uint8) for f in frames[10:]
    ]
    for scenes in (
        ColourModel().stream(frames, fps=30),
        (e.scene for e in recorded(ColourModel(), frames, 40)),
    ):
        assert list(map(things, scenes)) == [{"red": 1}] * 10 + [{"=blue": 3}] * 2


def test_an_object_keeps_its_id_through_a_short_occlusion_but_not_a_long_one():
    def ids(hidden_frames):
        lefts = [*range(4, 24, 2), *[None] * hidden_frames, 60, 62]
        frames = (picture((GREEN, left, 30)) if left else picture() for left in lefts)
        seen = [things(scene).get("unknown") for scene in ColourModel().stream(frames, every_frame=True)]
        return seen[0], seen[-3], seen[-1]

    assert ids(12) == (2, None, 2) and ids(45) == (2, None, 3)


def test_twins_that_pass_each_other_keep_their_ids():
    lefts = range(4, 124, 3)
    scenes = ColourModel().stream((picture((RED, x, 10), (RED, 130 - x, 38)) for x in lefts), fps=30)
    assert {(s.ids[22, x + 12], s.ids[50, 142 - x]) for s, x in zip(scenes, lefts, strict=True)} == {(1, 2)}


def test_a_doubtful_sighting_continues_a_track_but_starts_none():
    def seen(scores):
        model = ColourModel(lambda call, objects: changed(objects, scores=scores[call]))
        return [bool(things(s)) for s in model.stream([picture((RED, 40, 40))] * len(scores), fps=1)]

    assert seen([0.3, 0.3, 0.9, 0.3, 0.3]) == [False, False, True, True, True]


def test_a_class_follows_the_evidence_and_not_one_frame():
    indices = [UNKNOWN_INDEX, 0, 0, 0, 1, UNKNOWN_INDEX, 0]
    model = ColourModel(lambda call, objects: changed(objects, class_indices=indices[call]))
    scenes = list(model.stream([picture((RED, 40, 40))] * 7, every_frame=True))
    assert [things(scene) for scene in scenes] == [{"unknown": 2}] * 3 + [{"red": 2}] * 4


def test_a_class_does_not_flicker_between_equals():
    indices = [0, 1, 1, 0, 0, 1, 1, 0]
    model = ColourModel(lambda call, objects: changed(objects, class_indices=indices[call]))
    assert all(things(s) == {"red": 1} for s in model.stream([picture((RED, 40, 40))] * 8, every_frame=True))


@pytest.mark.parametrize(
    "sightings",  # in each frame, the (width, score) of each outline
    [
        [[(12, 0.9)], [(70, 0.9)], [(12, 0.9)], [(70, 0.9)]],
        [[(30, 0.7)], [(30, 0.7), (70, 0.9)], [(30, 0.7), (70, 0.9)], [(70, 0.9)]],
        [[(30, 0.9)], [(30, 0.3), (70, 0.9)], [(30, 0.3), (70, 0.9)], [(30, 0.3), (70, 0.9)]],
    ],
)
def test_an_id_holds_while_an_outline_wavers_between_a_part_and_the_whole(sightings):
    def outlines(call, objects):
        widths, scores = np.array(sightings[call]).T
        windows = np.array([[40, 40, 40 + width, 64] for width in widths]) / [160, 96, 160, 96]
        return replace(objects[[0] * len(widths)], windows_xyxy=windows, scores=scores)

    wide = picture((GREEN, 40, 40), (GREEN, 64, 40), (GREEN, 88, 40))
    scenes = list(ColourModel(outlines).stream([wide] * 4, every_frame=True))
    assert [[s.id for s in scene.unknowns] for scene in scenes] == [[2]] * 4
    assert scenes[-1].unknowns[0].bbox == (40, 40, 70, 24)


def test_an_object_too_fast_for_the_flow_keeps_its_id():
    scenes = ColourModel().stream([picture((RED, left, 40)) for left in (4, 44, 84, 124)], every_frame=True)
    assert [[(s.id, s.bbox[0]) for s in scene.objects] for scene in scenes] == [
        [(1, left)] for left in (4, 44, 84, 124)
    ]


@pytest.mark.parametrize(
    ("looks", "guesses", "last_score"),
    [
        ([[0.6, 0.4], [0.3, 0.7], [0.8, 0.2], [0.1, 0.9]], ["cone"] * 4, 0.45),
        ([[0.5, 0.1], [0.0, 0.9]], ["cone", "bin", "bin", "bin"], 0.7),
        ([[0.2, 0.1], [0.5, 0.1], [0.0, 0.1]], [None, "cone", "cone", None], 0.0),
    ],
)
def test_a_guess_follows_the_mean_and_does_not_flicker(looks, guesses, last_score):
    scenes = list(guessing(*looks).stream([picture((GREEN, 40, 40), (RED, 90, 40))] * 4, fps=1))
    assert [[segment.guess for segment in scene.objects] for scene in scenes] == [[None, g] for g in guesses]
    assert scenes[-1].unknowns[0].guess_score == pytest.approx(last_score)


def recorded(model, images, fps=30):
    times = (Fraction(number, fps) for number in itertools.count())
    frames = map(Frame.numbered, itertools.count(), times, itertools.repeat(Fraction(1, fps)), images)
    return list(model.live().parse_recorded(frames))


def test_a_recording_is_labelled_from_the_key_frames_on_both_sides():
    """Nothing moves, but the network's outline grows by 2 pixels from one key frame to the next."""

    def grown(call, objects):
        return replace(objects, windows_xyxy=objects.windows_xyxy + np.array([0, 0, 2 * call / 160, 0]))

    parsed = recorded(ColourModel(grown), [picture((RED, 40, 40))] * 12)
    assert [each.frame.number for each in parsed if each.key] == [0, 9, 11]
    widths = [each.scene.objects[0].bbox[2] for each in parsed]
    assert widths == sorted(widths) and (widths[1], widths[8], widths[11]) == (24, 26, 28)


def test_a_recording_follows_motion_better_than_a_live_source():
    lefts = range(4, 118, 6)
    images = [picture((RED, left, 10)) for left in lefts]

    def mean_iou(scenes):
        pairs = [(scene.ids == 1, np.ptp(scene.image, axis=2) > 0) for scene in scenes]
        return np.mean([(mask & truth).sum() / (mask | truth).sum() for mask, truth in pairs])

    live = mean_iou(ColourModel().stream(images, fps=30))
    assert mean_iou(each.scene for each in recorded(ColourModel(), images)) > live + 0.1


def test_a_small_object_that_the_flow_loses_is_in_every_frame():
    def speck(call, objects):
        window = np.array([[40 + 4 * call, 40, 42 + 4 * call, 42]]) / [160, 96, 160, 96]
        return replace(objects, windows_xyxy=window)

    parsed = recorded(ColourModel(speck), [picture((RED, 40, 40))] * 10)
    assert [things(each.scene) for each in parsed] == [{"red": 1}] * 10


def test_frames_that_wait_for_a_key_frame_are_few_at_any_rate():
    parsed = recorded(ColourModel(), [picture(size_hw=(32, 32))] * 70, fps=10_000)
    assert [each.frame.number for each in parsed if each.key] == [0, 65, 69]


def test_probabilities_are_fused_along_the_motion():
    """A wall covers the left of a panning picture. In one frame, the network doubts it."""
    wide, model = picture(size_hw=(96, 260)), ColourModel()
    no_objects = model.evidence(picture()).objects

    def predict(frame):
        wall = np.zeros((48, 80), np.float32)
        wall[:, : 60 - 4 * model.calls] = 0.4 if model.calls == 5 else 0.95
        model.calls += 1
        return Evidence(PixelProbs(np.stack([0 * wall, wall, 1 - wall])), no_objects, CLASSES, True)

    model.predict = predict
    scenes = list(model.stream((wide[:, left : left + 160] for left in range(0, 48, 8)), every_frame=True))
    assert [round(np.count_nonzero(scene.ids) / 96 / 8) for scene in scenes] == [14, 13, 12, 11, 10, 9]


def test_a_mask_moves_with_the_picture():
    wide = picture(size_hw=(96, 200))
    meter = MotionMeter(small_grey(wide[:, 20:180]))
    motion = [meter.advance(small_grey(wide[:, left : left + 160])) for left in (15, 10, 4)][-1]
    half = np.repeat([[1.0] * 8 + [0.0] * 8], 16, axis=0).astype(np.float32)
    mask, window = motion.carried_mask(half, np.array([0.25, 0.25, 0.5, 0.75]))
    assert window == pytest.approx([0.35, 0.25, 0.6, 0.75], abs=0.02)
    assert np.array_equal(mask[2:-2, 1:] > 0.5, half[2:-2, 1:] > 0.5) and not motion.is_cut


def test_an_endless_camera_is_never_read_ahead_and_may_reuse_its_buffer():
    buffer, taken = picture(), []

    def camera():
        for number in itertools.count():
            taken.append(number)
            buffer[:] = picture((RED, 10 + 2 * number, 30))
            yield buffer, 100 + number / 30

    scenes = []
    for number, scene in enumerate(itertools.islice(ColourModel().stream(camera()), 12)):
        assert taken[-1] == number
        scenes.append(scene)
    assert scenes[0].time == 100 and np.array_equal(scenes[0].image, picture((RED, 10, 30)))


@pytest.mark.parametrize("time", [1.0, 0.5, float("nan"), float("inf")])
def test_a_pushed_frame_needs_a_later_time_and_a_refusal_does_no_harm(time):
    live = ColourModel().live()
    live.push(picture((RED, 40, 40)), 1.0)
    with pytest.raises(WildsegError, match="time"):
        live.push(picture(), time)
    assert things(live.push(picture((RED, 40, 40)), 1.1)) == {"red": 1}


@pytest.mark.parametrize("size_hw", [(1, 1), (37, 1001), (1001, 5), (49, 65), (30, 9000)])
def test_any_frame_size_works_and_may_change(size_hw):
    frames = [picture(size_hw=size_hw)] * 3 + [picture()]
    assert [scene.ids.shape for scene in ColourModel().stream(frames)] == [size_hw] * 3 + [(96, 160)]


def test_the_ignore_mask_stays_void():
    bonnet = np.zeros((48, 80), bool)
    bonnet[30:] = True
    frames = [picture((RED, 40, 66), (BLUE, 10 + left, 10)) for left in range(6)]
    for scene in ColourModel().stream(frames, ignore=bonnet):
        assert not scene.ids[60:].any() and scene.ids[40:58].all() and list(things(scene)) == ["=blue"]
    assert not ColourModel().segment(frames[0], ignore=bonnet).ids[60:].any()
    with pytest.raises(WildsegError, match="other proportions"):
        ColourModel().segment(frames[0], ignore=bonnet.T)


def test_a_saved_key_frame_continues_exactly(tmp_path):
    frames, whole, resumed = (
        [picture((RED, left, 10), (GREEN, 60, 60)) for left in range(4, 64, 3)],
        guessing([0.9, 0.1]).live(),
        guessing([0.9, 0.1]).live(),
    )
    for number in range(9):
        whole.push(frames[number], number / 16)
    save_key_frame(tmp_path / "key.npz", whole.key, {"next": 9})
    key, progress = load_key_frame(tmp_path / "key.npz")
    resumed.continue_from(key)
    for number in range(progress["next"], 20):
        one, other = (parser.push(frames[number], number / 16) for parser in (whole, resumed))
        assert np.array_equal(one.ids, other.ids) and one.segments == other.segments


def test_a_trained_model_holds_ids_and_classes_on_a_noisy_still(toy_model, shapes):
    import wildseg
    from wildseg.media.images import read_image

    model = wildseg.load(toy_model)
    stills = (read_image(path) for path in sorted((shapes / "images").iterdir()))
    still = next(image for image in stills if model.segment(image).unknowns)
    noise = np.random.default_rng(0).integers(-3, 4, (20, *still.shape))
    scenes = list(model.stream((still + noise).clip(0, 255).astype(np.uint8), every_frame=True))
    first = {(segment.id, segment.name) for segment in scenes[0].segments}
    assert scenes[0].unknowns and all(first <= {(s.id, s.name) for s in scene.segments} for scene in scenes)
