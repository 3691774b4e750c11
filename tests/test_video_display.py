"""A video's times, turns and colours, against what a player shows."""

import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from pytest import approx
from videos import GREEN, RED, ColourModel, picture, write_video

import wildseg
from wildseg.media.clips import open_clip
from wildseg.media.tone_mapping import hlg_nits, pq_nits, tone_mapped

PQ, HLG = 16, 18  # in H.273
SLIDING = [picture((RED, 4 + 2 * number, 20)) for number in range(30)]


def frames_of(path):
    faults = []
    frames = list(open_clip(path).frames(faults))
    assert not faults
    return frames


@pytest.mark.parametrize(
    ("name", "codec", "b_frames"),
    [("a.avi", "libx264", 3), ("a.avi", "mpeg4", 2), ("a.avi", "mpeg4", 0), ("a.wmv", "libx264", 3)],
)
def test_formats_that_store_no_time_of_showing(tmp_path, name, codec, b_frames):
    path = write_video(tmp_path / name, SLIDING, codec=codec, encoding={"max_b_frames": b_frames})
    assert [frame.time for frame in frames_of(path)] == [Fraction(number, 25) for number in range(30)]


def test_a_pause_in_an_avi_file_is_kept(tmp_path):
    times = [Fraction(number, 25) for number in (0, 1, 2, 3, 4, 30, 31, 32)]
    path = write_video(tmp_path / "a.avi", SLIDING[:8], times, codec="mpeg4")
    assert [frame.time for frame in frames_of(path)] == times


def test_times_out_of_order_do_not_stretch_a_video(tmp_path):
    """As when an AVI file's packets are copied into another container."""
    source = write_video(tmp_path / "a.mp4", SLIDING)
    with av.open(source) as video, av.open(tmp_path / "a.mkv", "w") as copy:
        stream = copy.add_stream_from_template(video.streams.video[0])
        for number, packet in enumerate(itertools.islice(video.demux(), 30)):
            packet.pts = packet.dts = number * packet.duration
            packet.stream = stream
            copy.mux(packet)
    assert [frame.time for frame in frames_of(tmp_path / "a.mkv")] == approx(np.arange(30) / 25, abs=0.13)


@pytest.mark.parametrize("count", [5, 30])
def test_joined_recordings_play_on(tmp_path, count):
    path = write_video(tmp_path / "a.ts", SLIDING[:count])
    path.write_bytes(path.read_bytes() * 2)
    assert [frame.time for frame in open_clip(path).frames([])] == approx(np.arange(2 * count) / 25)


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_all_eight_display_matrices(tmp_path, quarters, is_mirrored):
    """A player turns the picture anticlockwise, and then mirrors it."""
    stored = picture((RED, 10, 10), (GREEN, 60, 50))
    (frame,) = frames_of(write_video(tmp_path / "a.mp4", [stored], turn=[90 * quarters, is_mirrored]))
    turned = np.rot90(stored, quarters).astype(int)
    assert np.abs(frame.image - (np.fliplr(turned) if is_mirrored else turned)).mean() < 8


def write_tagged(path, planes, **tags):
    """One frame of 10-bit Y, Cb and Cr, each (H, W), stored as they are."""
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", 25, {"qp": "0"})
        frame = av.VideoFrame(planes[0].shape[1], planes[0].shape[0], "yuv444p10le")
        for plane, values in zip(frame.planes, planes, strict=True):
            plane.update(values.round().astype(np.uint16))
        for name, value in {"width": frame.width, "height": frame.height, "pix_fmt": "yuv444p10le"}.items():
            setattr(stream.codec_context, name, value)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        output.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize("matrix", [8, 10, 14])
def test_a_colour_matrix_that_cannot_be_converted_is_named_and_the_rest_finish(tmp_path, matrix):
    odd = write_tagged(tmp_path / "odd.mp4", np.full((3, 64, 64), 512), colorspace=matrix)
    good = write_video(tmp_path / "good.mp4", SLIDING[:2])
    summary = wildseg.segment([odd, good], tmp_path / "out", model=ColourModel())
    assert summary.videos == 1 and "odd.mp4: its colours cannot be converted" in summary.faults[0]


def as_hdr(image, curve):
    """Y, Cb and Cr of ordinary RGB, with its white at 203 nits, by BT.2087, BT.2100 and BT.2408."""
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    weights = [0.2627, 0.6780, 0.0593]
    nits = 203 * (image / 255) ** 2.4 @ to_bt2020.T + 1e-9
    if curve == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)
    else:
        scene = nits / 1000 / (nits @ weights / 1000)[..., None] ** (1 / 6)
        bright = 0.17883277 * np.log(12 * scene.clip(min=1 / 12) - 0.28466892) + 0.55991073
        signal = np.where(scene > 1 / 12, bright, np.sqrt(3 * scene))
    luma = signal @ weights
    blue = (signal[..., 2] - luma) / 1.8814
    red = (signal[..., 0] - luma) / 1.4746
    return 64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red


@pytest.mark.parametrize("curve", [PQ, HLG])
def test_hdr_gives_back_the_ordinary_picture(tmp_path, curve):
    image = np.random.default_rng(0).integers(60, 230, (8, 8, 3)).repeat(8, axis=0).repeat(8, axis=1)
    tags = {"color_trc": curve, "color_primaries": 9, "colorspace": 9}
    (frame,) = frames_of(write_tagged(tmp_path / "a.mp4", as_hdr(image, curve), **tags))
    assert np.abs(frame.image - image).max() <= 5


@pytest.mark.parametrize(("to_nits", "white"), [(pq_nits, 0.58), (hlg_nits, 0.75)])
def test_white_is_nearly_white_and_highlights_keep_their_order(to_nits, white):
    greys = (np.array([[0, white, white + 0.03, white + 0.08, 1]]) * 65535).astype(np.uint16)
    nits = to_nits(np.dstack([greys] * 3))
    assert nits[0, 1] == approx([203] * 3, abs=2)
    black, *levels = tone_mapped(nits)[0, :, 0].tolist()
    assert black == 0 and levels[0] > 240 and levels == sorted(set(levels))
