import csv
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
from pytest import approx
from toys import read_json, run, save
from videos import (
    BLUE,
    GREEN,
    RED,
    ColourModel,
    changed,
    frame_times,
    guessing,
    picture,
    sound_of,
    write_video,
)

import wildseg
from wildseg import WildsegError
from wildseg.media.clips import open_clip
from wildseg.segmenting import video_job


def moving(count, colour=RED, **options):
    return [picture((colour, 4 + abs(number % 60 - 30), 20), **options) for number in range(count)]


def segmented(inputs, out, model=None, **options):
    return wildseg.segment(inputs, out, model=model or ColourModel(), **options)


def outputs(folder):
    return {
        p.relative_to(folder): p.read_bytes()
        for p in folder.rglob("*.*")
        if p.is_file() and ".wildseg" not in p.parts
    }


def test_a_video_gets_its_folder_of_labels_tracks_and_overlay(tmp_path):
    summary = segmented(write_video(tmp_path / "drive.MP4", moving(30, BLUE)), tmp_path / "out")
    assert (summary.videos, summary.frames, summary.things, summary.faults) == (1, 30, {"=blue": 1}, ())
    content = read_json(tmp_path / "out/drive/panoptic.json")
    assert [(image["id"], image["time"]) for image in content["images"]] == [(n, n / 25) for n in range(30)]
    assert sorted(path.name for path in (tmp_path / "out/drive/panoptic").iterdir()) == [
        a["file_name"] for a in content["annotations"]
    ]
    with (tmp_path / "out/drive/tracks.csv").open(encoding="utf-8-sig") as file:
        (track,) = csv.DictReader(file)
    assert [track[key] for key in ("id", "class", "first_time", "last_time", "frames")] == [
        "1",
        "'=blue",
        "0.0",
        "1.16",
        "30",
    ]
    assert (tmp_path / "out/drive/panoptic" / track["best_frame"]).exists()
    scores = wildseg.evaluate(tmp_path / "out/drive/panoptic.json", tmp_path / "out").to_dict()
    assert [scores[key] for key in ("vpq", "stq", "miou", "vc8")] == approx([100] * 4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"times": [Fraction(1001 * n, 30000) for n in range(12)]}),
        ("a.mkv", {"times": [Fraction(n, 100) for n in (0, 4, 8, 30, 31, 35, 90, 94, 98, 150, 154, 158)]}),
        ("a.webm", {"codec": "libvpx-vp9"}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.ts", {}),
        ("http: straße.mov", {}),
    ],
)
def test_the_overlay_has_the_frames_and_times_of_its_source(tmp_path, name, options):
    source = write_video(tmp_path / name, moving(12), **options)
    assert not segmented(source, tmp_path / "out").faults
    times = np.array(frame_times(source))
    assert frame_times(tmp_path / "out" / source.stem / "overlay.mp4") == approx(times - times[0], abs=1e-4)


def test_odd_sizes_are_labelled_as_they_are_and_padded_for_the_browser(tmp_path):
    segmented(write_video(tmp_path / "a.mp4", moving(3, size_hw=(49, 65))), tmp_path / "out")
    image = read_json(tmp_path / "out/a/panoptic.json")["images"][0]
    with av.open(str(tmp_path / "out/a/overlay.mp4")) as video:
        frame, codec = next(video.decode(video=0)), video.streams.video[0].codec_context.name
        assert (codec, frame.format.name, frame.width, frame.height, video.duration) == (
            "h264",
            "yuv420p",
            66,
            50,
            120_000,
        )
    assert (image["width"], image["height"]) == (65, 49)


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.mp4", "libx264", "aac"),
        ("a.ts", "libx264", "aac"),
        ("a.webm", "libvpx-vp9", "libopus"),
        ("a.mov", "libx264", "pcm_s16le"),
    ],
)
def test_sound_is_kept(tmp_path, name, codec, sound):
    source = write_video(tmp_path / name, moving(26), codec=codec, sound=sound)
    assert not segmented(source, tmp_path / "out").faults
    packets, samples = sound_of(tmp_path / "out/a/overlay.mp4")
    assert len(samples) == approx(48000, abs=3000)
    assert np.abs(np.fft.rfft(samples, 48000)).argmax() == 440
    assert name != "a.mp4" or packets == sound_of(source)[0]


def test_rotation_and_wide_pixels_are_applied_and_colours_survive(tmp_path):
    upright = picture((RED, 10, 10), (GREEN, 60, 50))
    turned = write_video(tmp_path / "a.mp4", [np.rot90(upright, -1)] * 2, turn=[90])
    narrow = write_video(
        tmp_path / "b.mp4", [upright[:, ::2]] * 2, encoding={"sample_aspect_ratio": Fraction(2)}
    )
    for path in (turned, narrow):
        assert np.abs(next(open_clip(path).frames([])).image - upright.astype(int)).mean() < 8
    segmented(turned, tmp_path / "out")
    drawn = np.asarray(next(ColourModel().stream(turned)).draw()).astype(int)
    played = next(open_clip(tmp_path / "out/a/overlay.mp4").frames([])).image
    assert np.abs((played - drawn)[52:72, 62:82].mean(axis=(0, 1))).max() < 6


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {"movflags": "+faststart"}), ("a.mkv", {}), ("a.avi", {"codec": "mpeg4"})]
)
def test_a_cut_off_file_keeps_its_frames_and_is_reported_each_time(tmp_path, name, options):
    source = write_video(tmp_path / name, [picture(seed=number) for number in range(50)], **options)
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    for _ in range(2):
        summary = segmented(source, tmp_path / "out")
        assert 10 < summary.frames < 40 and "cut off" in summary.faults[0]
    assert len(frame_times(tmp_path / "out/a/overlay.mp4")) == summary.frames
    scenes = []
    with pytest.raises(WildsegError, match="cut off"):
        scenes.extend(ColourModel().stream(source))
    assert len(scenes) == summary.frames


@pytest.mark.parametrize(
    "content",
    [
        "",
        "not a video",
        "ffconcat version 1.0\nfile secret.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nsecret.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlists_and_other_files_are_refused_and_the_rest_finish(tmp_path, content, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good = write_video(tmp_path / "secret.ts", moving(3))
    (tmp_path / "bad.mp4").write_text(content)
    summary = segmented([tmp_path / "bad.mp4", good], tmp_path / "out")
    assert summary.videos == 1 and "bad.mp4: not a video" in summary.faults[0]
    assert not (tmp_path / "out/bad").exists()


def test_a_folder_of_frames_is_read_in_numeric_order_and_a_broken_one_is_named(tmp_path):
    for number, image in enumerate(moving(12), 1):
        save(tmp_path / f"walk/{number}.png", image)
    (tmp_path / "walk/5.png").write_bytes(b"")
    summary = segmented(tmp_path / "walk", tmp_path / "out", video=True, fps="10")
    assert summary.frames == 11 and "5.png" in summary.faults[0]
    images = read_json(tmp_path / "out/walk/panoptic.json")["images"]
    assert [image["id"] for image in images] == [1, 2, 3, 4, *range(6, 13)]
    assert frame_times(tmp_path / "out/walk/overlay.mp4") == approx(
        [(image["id"] - 1) / 10 for image in images]
    )


def test_videos_and_photos_share_a_folder_without_a_clash(tmp_path):
    for name in ("panoptic.mp4", "x/a.mp4", "y/a.mp4", "z/...mp4"):
        write_video(tmp_path / "in" / name, moving(2))
    save(tmp_path / "in/a.png", picture())
    summary = segmented(tmp_path / "in", tmp_path / "out")
    found = sorted(path.parent.name for path in (tmp_path / "out").glob("*/overlay.mp4"))
    assert summary.images == 1 and found == ["panoptic_2", "x_a", "y_a"]


@pytest.mark.parametrize(("late", "format"), [(2, "coco"), (12, "coco"), (2, "vspw")])
def test_every_frame_on_disk_has_the_settled_class(tmp_path, late, format):
    """The class changes before, or after, the overlay has begun."""
    times = [Fraction(number, 10) for number in range(84 if late > 2 else 18)]
    source = write_video(tmp_path / "a.mp4", moving(len(times)), times)
    wavering = ColourModel(lambda call, objects: changed(objects, class_indices=int(call >= late)))
    steady = ColourModel(lambda call, objects: changed(objects, class_indices=1))
    for name, model in (("wavering", wavering), ("steady", steady)):
        segmented(source, tmp_path / name, model, format=format, overlays=True)
    assert outputs(tmp_path / "wavering") == outputs(tmp_path / "steady")
    assert not list(tmp_path.glob("*/.wildseg/**/*.png"))


def test_a_tracks_final_guess_is_in_every_file_and_costs_few_looks(tmp_path):
    times = [Fraction(number, 4) for number in range(40)]
    source = write_video(tmp_path / "a.mp4", moving(40, GREEN), times)
    late = guessing(*[[0.5, 0.0]] * 5, [0.0, 1.0])  # it changes after the overlay has begun
    assert segmented(source, tmp_path / "late", late).guesses == {"bin": 1}
    segmented(source, tmp_path / "steady", guessing([0.0, 1.0]))
    segmented(source, tmp_path / "none")
    assert late.looks == 9
    for table in ("a/tracks.csv", "objects.csv"):
        (row,) = csv.DictReader((tmp_path / "late" / table).read_text("utf-8-sig").splitlines())
        assert (row["class"], row["guess"], float(row["guess_score"])) == ("unknown", "bin", 0.4444)
    frames = read_json(tmp_path / "late/a/panoptic.json")["annotations"]
    assert [[info.get("guess") for info in each["segments_info"]].count("bin") for each in frames] == [1] * 40
    late, steady, none = ((tmp_path / n / "a/overlay.mp4").read_bytes() for n in ("late", "steady", "none"))
    assert late == steady != none


@pytest.mark.parametrize("format", ["coco", "vspw"])
def test_an_interrupted_run_continues_to_the_same_files(tmp_path, monkeypatch, format):
    def interrupt(call, objects):
        if call == 5:
            raise KeyboardInterrupt
        return objects

    monkeypatch.setattr(video_job, "CHECKPOINT_SECONDS", 0)
    source, options = write_video(tmp_path / "a.mp4", moving(60)), {"format": format, "overlays": True}
    segmented(source, tmp_path / "whole", whole := ColourModel(), **options)
    with pytest.raises(KeyboardInterrupt):
        segmented(source, tmp_path / "out", ColourModel(interrupt), **options)
    assert {path.suffix for path in outputs(tmp_path / "out")} <= {".png", ".jpg"}
    for calls in (whole.calls - 5, 0):
        segmented(source, tmp_path / "out", rest := ColourModel(), **options)
        assert outputs(tmp_path / "out") == outputs(tmp_path / "whole") and rest.calls == calls


def test_a_replaced_video_is_done_again(tmp_path):
    segmented(write_video(tmp_path / "a.mp4", moving(9)), tmp_path / "out")
    assert segmented(write_video(tmp_path / "a.mp4", moving(4, BLUE)), tmp_path / "out").things == {
        "=blue": 1
    }
    assert (
        len(list((tmp_path / "out/a/panoptic").iterdir()))
        == len(frame_times(tmp_path / "out/a/overlay.mp4"))
        == 4
    )


def test_a_long_video_keeps_one_id_and_its_frames_out_of_memory(tmp_path):
    def peak(count):
        source = write_video(tmp_path / f"{count}.mp4", moving(count, size_hw=(48, 64)))
        tracemalloc.start()
        summary = segmented(source, tmp_path / str(count), overlays=False)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert summary.things == {"red": 1}
        return used

    assert peak(460) - peak(60) < 400 * 1000  # a frame has 9,000 bytes, and its entry over 1,000


def test_the_command_reports_a_cut_off_video(tmp_path, toy_model):
    source = write_video(tmp_path / "a.mkv", [picture(seed=number) for number in range(30)])
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    result = run("segment", source, "--model", toy_model, "--out", tmp_path / "out")
    assert result.returncode == 1 and "cut off" in result.stderr and "Traceback" not in result.stderr
    assert "1 video of" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fps": 0}, "frame rate"), ({"fps": "fast"}, "frame rate"), ({"every_frame": True}, "--video")],
)
def test_wrong_options_are_explained(tmp_path, options, message):
    with pytest.raises(WildsegError, match=message):
        segmented(save(tmp_path / "a.png", picture()), tmp_path / "out", **options)


def test_the_overlay_plays_in_a_browser_with_its_sound(tmp_path, browser):
    times = [Fraction(n, 100) for n in (0, 4, 8, 30, 31, 35, 60, 64)]
    source = write_video(tmp_path / "a.mkv", moving(8, size_hw=(49, 65)), times, sound="libopus")
    segmented(source, tmp_path / "out")
    (tmp_path / "out/play.html").write_text("<video muted src='a/overlay.mp4'></video>")
    page = browser.new_page()
    page.goto((tmp_path / "out/play.html").as_uri())
    width, seconds, frames, sound_bytes = page.evaluate(
        """async () => {
            const video = document.querySelector("video");
            await video.play();
            await new Promise((ended, failed) => { video.onended = ended; video.onerror = failed; });
            const { videoWidth, duration, webkitDecodedFrameCount, webkitAudioDecodedByteCount } = video;
            return [videoWidth, duration, webkitDecodedFrameCount, webkitAudioDecodedByteCount];
        }"""
    )
    assert (width, frames) == (66, 8) and seconds == approx(0.68, abs=0.05) and sound_bytes > 0


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.avi"])
def test_one_frame_can_be_fetched_by_its_time(tmp_path, name):
    clip = open_clip(write_video(tmp_path / name, [picture(seed=number // 7) for number in range(30)]))
    for frame in list(clip.frames([]))[::6]:
        assert np.array_equal(clip.image_at(round(float(frame.time), 6)), frame.image)
    assert [time for time, _ in clip.images_from(0.4)] == approx([number / 25 for number in range(10, 30)])
