"""Drawn videos for the tests, and a model that reads their colours. Files are written with PyAV alone."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import av
import cv2
import numpy as np

from wildseg import Category, ClassTable, Model, Objects, PixelProbs
from wildseg.core.evidence import UNKNOWN_INDEX, Evidence
from wildseg.core.thresholds import Thresholds
from wildseg.naming.guessing import Guesser

RED, BLUE, GREEN = (255, 0, 0), (0, 0, 255), (0, 255, 0)
CLASSES = ClassTable.of([Category(1, "red", True), Category(2, "=blue", True), Category(9, "wall", False)])


def picture(*boxes, size_hw=(96, 160), seed=0):
    """Each box is (colour, left, top), 24 pixels a side. All is textured, so that flow can follow it."""
    coarse = np.random.default_rng(seed).integers(
        30, 200, (size_hw[0] // 6 + 1, size_hw[1] // 6 + 1), np.uint8
    )
    image = np.dstack([cv2.resize(coarse, size_hw[::-1], interpolation=cv2.INTER_CUBIC)] * 3)
    shades = cv2.resize(np.random.default_rng(1).uniform(0.6, 1, (6, 6)), (24, 24))[..., None]
    for colour, left, top in boxes:
        image[top : top + 24, left : left + 24] = shades * colour
    return image


class ColourModel(Model):
    """Red and blue boxes are known objects; green ones are unknown. `edit` can change what it finds."""

    def __init__(self, edit=lambda call, objects: objects):
        self.classes, self.thresholds = CLASSES, Thresholds(stuff_pixels=0)
        self.calls, self._edit, self.names = 0, edit, []
        self.stored = []
        self.guesser = None

    def fingerprint(self):
        return "colours"

    def ensemble(self, tta, **changes):
        return SimpleNamespace(predict=self.predict, predict_each=partial(map, self.predict), batch_size=1)

    def predict(self, frame):
        found, is_thing = [], np.zeros(frame.shape[:2], bool)
        for channel, class_index in ((0, 0), (2, 1), (1, UNKNOWN_INDEX)):
            mask = frame[..., channel].astype(int) - np.delete(frame, channel, axis=2).max(axis=2) > 80
            is_thing |= mask
            for x, y, width, height, area in cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]:
                window = np.array([x, y, x + width, y + height]) / (frame.shape[1::-1] * 2)
                found += [SimpleNamespace(window=window, index=class_index, looks=np.eye(3)[channel])] * int(
                    area > 60
                )
        objects = Objects(
            np.array([each.window for each in found]).reshape(-1, 4),
            np.ones((len(found), 16, 16), np.float32),
            np.array([each.index for each in found], int),
            np.full(len(found), 0.9),
            np.array([each.looks for each in found], np.float32).reshape(-1, 3),
        )
        objects, self.calls = self._edit(self.calls, objects), self.calls + 1
        probs = np.stack([is_thing, ~is_thing, 0 * is_thing]).astype(np.float32)[:, ::2, ::2]
        return Evidence(PixelProbs(probs), objects, CLASSES, True, objects.scores < 0.5)


def guessing(*looks):
    """A model whose looks at unknown objects give these probabilities of cone and bin; the last repeats."""
    model = ColourModel()
    model.looks = 0

    def crop_probs(crops):
        model.looks += 1
        return np.tile(looks[min(model.looks, len(looks)) - 1], (len(crops), 1))

    model.guesser = Guesser(("cone", "bin"), crop_probs, least_prob=0.3)
    return model


def changed(objects, **columns):
    return replace(objects, **{name: np.full(len(objects), value) for name, value in columns.items()})


def write_video(
    path, images, times=None, *, codec="libx264", sound=None, turn=None, encoding=None, **options
):
    """25 frames a second unless `times` are given. `sound` is a codec for a tone that lasts as long.

    `turn` is degrees and whether to mirror. `encoding` has attributes for the encoder.
    """
    images = list(images)
    times = times or [Fraction(number, 25) for number in range(len(images))]
    tick = Fraction(1, 25) if path.suffix == ".avi" else Fraction(1, 30000)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", container_options=options) as output:
        stream = output.add_stream(codec, 25, time_base=tick)
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt, encoder.time_base = "yuv444p" if encoder.width % 2 else "yuv420p", tick
        if turn:
            stream.set_display_rotation(*turn)
        for name, value in (encoding or {}).items():
            setattr(encoder, name, value)
        tone = output.add_stream(sound, 48000, layout="mono") if sound else None
        for image, time in zip(images, times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
        if tone:
            wave = 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(48000 * times[-1])) / 48000)
            samples = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "flt", "mono")
            samples.sample_rate, samples.pts, samples.time_base = 48000, 0, Fraction(1, 48000)
            output.mux(tone.encode(samples) + tone.encode(None))
    return path


def frame_times(path):
    with av.open(str(path)) as video:
        return [frame.time for frame in video.decode(video=0)]


def sound_of(path):
    """The packets' bytes, and the samples."""
    with av.open(str(path)) as video:
        packets = list(video.demux(audio=0))
        samples = np.concatenate([frame.to_ndarray()[0] for packet in packets for frame in packet.decode()])
        return [bytes(packet) for packet in packets], samples
