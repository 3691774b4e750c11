import itertools
import logging
import signal
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from streams import camera, file_reply, number_of, numbered, wait_until
from toys import read_json
from videos import ColourModel, frame_times, write_video

import wildseg
from wildseg import WildsegError
from wildseg.media import live_reader
from wildseg.media.backlog import without_backlog
from wildseg.media.live import live_source

pytestmark = pytest.mark.filterwarnings("error:The demuxer did not use")

KINDS = ["rtsp://{}/live", "http://{}/video.mjpg", "http://{}/ts"]


@pytest.fixture(autouse=True)
def direct_and_impatient(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(live_reader, "RETRY_SECONDS", 0.01)


@pytest.fixture
def webcam(monkeypatch):
    """In place of OpenCV's cameras. Only number 1 is there, and its fifth read fails."""
    state = SimpleNamespace(reads=0, opened=0, released=0)

    class Capture:
        def __init__(self, index):
            self.is_there = index == 1
            state.opened += 1

        def read(self):
            time.sleep(0.01)
            state.reads += 1
            works = self.is_there and state.reads != 5
            return works, numbered(state.reads)[..., ::-1].copy() if works else None

        def release(self):
            state.released += 1

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    return state


def interrupted_at(last_call):
    def edit(call, objects):
        if call == last_call:
            signal.raise_signal(signal.SIGINT)
        return objects

    return ColourModel(edit)


def assert_whole(folder, frames, overlays=("overlay.mp4",)):
    images = read_json(folder / "panoptic.json")["images"]
    assert [image["id"] for image in images] == list(range(frames))
    assert all(one["time"] < other["time"] for one, other in itertools.pairwise(images))
    assert len(list((folder / "panoptic").glob("*.png"))) == frames
    assert sum(len(frame_times(folder / name)) for name in overlays) == frames


@pytest.mark.parametrize("url", KINDS)
def test_a_slow_reader_gets_the_newest_frame_and_hangs_up_when_done(url):
    with camera() as server:
        with closing(ColourModel().stream(url.format(server.host))) as scenes:
            first = next(scenes)
            later = server.sent + 30
            wait_until(lambda: server.sent >= later)
            second = next(scenes)
        wait_until(lambda: not server.viewers)
    assert number_of(second.image) > later - 12 and first.time == 0 and second.time > 0.5
    assert [segment.name for segment in second.segments] == ["red", "wall"]


@pytest.mark.parametrize(("url", "stalls"), [(KINDS[0], False), (KINDS[1], False), (KINDS[1], True)])
def test_a_break_is_bridged_and_ids_hold(url, stalls, monkeypatch, caplog):
    monkeypatch.setattr(live_reader, "SILENCE_SECONDS", 1 if stalls else 10)
    with camera(lengths=[12, 0], stalls=stalls) as server:
        scenes = ColourModel().stream(url.format(server.host))
        seen = list(itertools.takewhile(lambda scene: number_of(scene.image) < 30, scenes))
    assert number_of(seen[0].image) <= 12 < number_of(seen[-1].image)
    assert stalls or {s.id for scene in seen for s in scene.segments if s.isthing} == {1}
    assert caplog.text.count("connecting again") == 1


def test_a_camera_is_read_by_its_index_in_rgb_and_released(webcam):
    with closing(ColourModel().stream(1)) as scenes:
        scene = next(scene for scene in scenes if number_of(scene.image) > 5)
    assert np.array_equal(scene.image, numbered(number_of(scene.image)))
    wait_until(lambda: webcam.opened == webcam.released == 2)
    with pytest.raises(WildsegError, match="camera 2: gives no picture"):
        next(ColourModel().stream("2"))


def test_ctrl_c_leaves_whole_results_and_the_same_call_adds_to_them(tmp_path, webcam):
    first = wildseg.segment("1", tmp_path, model=interrupted_at(3), every_frame=True)
    assert first.frames >= 4 and first.things == {"red": 1} and not first.faults
    assert_whole(tmp_path / "camera-1", first.frames)
    earliest = read_json(tmp_path / "camera-1/panoptic.json")["images"][0]
    assert abs(datetime.fromisoformat(earliest["date_captured"]).timestamp() - time.time()) < 60

    both = wildseg.segment(1, tmp_path, model=interrupted_at(3), every_frame=True)
    assert both.frames >= first.frames + 4 and both.things == {"red": 2}
    assert_whole(tmp_path / "camera-1", both.frames, ["overlay.mp4", "overlay-2.mp4"])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_frames_outlast_a_crash_even_if_the_camera_is_then_gone(tmp_path):
    def crash(call, objects):
        if call == 3:
            raise MemoryError
        return objects

    with camera() as server:
        url = f"http://{server.host}"
        with pytest.raises(MemoryError):
            wildseg.segment(url, tmp_path, model=ColourModel(crash), every_frame=True)
        server.reply = b"HTTP/1.0 404 Not Found\r\n\r\n"
        summary = wildseg.segment(url, tmp_path, model=ColourModel(), every_frame=True)
    assert summary.frames == 3 and "404" in summary.faults[0]
    assert len(read_json(next(tmp_path.glob("*/panoptic.json")))["images"]) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_the_command_ends_well_on_sigterm_during_a_break_and_shows_no_password(tmp_path):
    script = (
        "import videos, wildseg; from wildseg.cli.app import main;"
        "segment = wildseg.segment;"
        "wildseg.segment = lambda *given, model, **rest: segment(*given, model=videos.ColourModel(), **rest);"
        "main()"
    )
    with camera(login="me:hunter2@/", lengths=itertools.chain([25], itertools.repeat(0))) as server:
        url = f"rtsp://me:hunter2@%2F@{server.host}/live?pwd=hunter2"
        command = [sys.executable, "-c", script, "segment", url, "--out", tmp_path]
        with subprocess.Popen(
            command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            said = "".join(itertools.takewhile(lambda line: "again" not in line, process.stdout))
            process.terminate()
            said += process.stdout.read()
    assert process.returncode == 0 and "1 video of" in said, said
    folder = tmp_path / f"rtsp-{server.host.replace(':', '-')}"
    assert_whole(folder, len(read_json(folder / "panoptic.json")["images"]))
    assert "hunter2" not in said
    for path in tmp_path.rglob("*"):
        assert "hunter2" not in path.name and not (path.is_file() and b"hunter2" in path.read_bytes())


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("rtsp://me:hunter2@{}/live", "password is missing or wrong"),
        ("http://{}/user=me_password=hunter2?pwd=hunter2", "password is missing or wrong"),
        ("rtsp://me:hunter2/hunter2@{}/live", "%2F"),
        ("rtsp://me:1#hunter2@{}/live", "%2F"),
        ("rtsp:/me:hunter2@{}/live", "must read"),
        ("ftp://me:hunter2@{}/live", "not ftp"),
    ],
)
def test_a_refusal_names_the_cause_and_not_the_password(url, message, caplog):
    caplog.set_level(logging.DEBUG)
    with camera(login="me:other") as server, pytest.raises(WildsegError, match=message) as caught:
        next(ColourModel().stream(url.format(server.host)))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text
    assert caught.value.__context__ is None


@given(st.text("ab1:/?#@[]%&= \\", max_size=6), st.sampled_from(["me:{}@cam/a", "cam/{}", "cam:1?p={}"]))
def test_no_spelling_of_a_password_is_shown(marks, place):
    try:
        source = live_source("rtsp://" + place.format(f"secret{marks}secret"))
        shown = f"{source} {source.path}"
    except WildsegError as error:
        shown = str(error)
    assert "secret" not in shown


def test_a_url_where_a_file_is_wanted_is_neither_opened_nor_shown(tmp_path):
    with camera() as server:
        url = f"http://me:hunter2@{server.host}/a.jpg"
        for call in (
            lambda: ColourModel().segment(url),
            lambda: next(ColourModel().stream(Path(url))),
            lambda: wildseg.segment([url, tmp_path], tmp_path / "out", model=ColourModel()),
        ):
            with pytest.raises(WildsegError) as caught:
                call()
            assert "hunter2" not in str(caught.value)
    assert not server.requests


def test_a_new_password_is_the_same_stream_and_another_channel_is_not():
    first, renewed, other = (
        live_source(f"rtsp://me:{password}@cam/live?channel={channel}&pwd={password}").stamp()
        for password, channel in (("a", 1), ("b", 1), ("a", 2))
    )
    assert first == renewed != other


def test_a_folder_named_as_an_index_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "0").mkdir()
    assert live_source("0") is live_source(Path("1")) is live_source("C:/a.mp4") is None
    assert live_source(0).label == "camera 0"


@pytest.mark.parametrize(
    "content",
    [
        "http://{host}/ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{host}/ts.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile http://{host}/ts\n",
        "v=0\nc=IN IP4 127.0.0.1\nm=video 0 RTP/AVP 96\na=control:rtsp://{host}/live\n",
    ],
)
def test_no_content_causes_a_request(tmp_path, content):
    with camera() as target:
        text = content.format(host=target.host)
        (tmp_path / "a.mp4").write_text(text)
        with camera(reply=file_reply(text.encode())) as server:
            for source in (tmp_path / "a.mp4", f"http://{server.host}/a.m3u8"):
                with pytest.raises(WildsegError, match="not a video"):
                    next(ColourModel().stream(source))
    assert not target.requests


@pytest.mark.parametrize("scheme", ["https", "rtsps"])
def test_a_password_goes_only_to_a_trusted_certificate(tmp_path, scheme, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with camera(login="me:hunter2", tls=tls) as server:
        url = f"{scheme}://me:hunter2@{server.host}/live"
        with pytest.raises(WildsegError, match="SSL_CERT_FILE"):
            next(ColourModel().stream(url))
        assert not server.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert next(ColourModel().stream(url)).objects


def test_a_password_does_not_follow_a_redirect():
    with camera(login="me:hunter2") as target:
        reply = f"HTTP/1.0 302 Found\r\nLocation: http://{target.host}/\r\n\r\n".encode()
        with camera(login="me:hunter2", reply=reply) as server, pytest.raises(WildsegError):
            next(ColourModel().stream(f"http://me:hunter2@{server.host}/"))
    assert not any(authorization for _, authorization in target.requests)


def test_the_url_of_a_recording_gives_every_frame_once(tmp_path):
    video = write_video(tmp_path / "a.mp4", map(numbered, range(20)), movflags="+faststart").read_bytes()
    with camera(reply=file_reply(video)) as server:
        url = f"http://{server.host}/a.mp4"
        seen = [(number_of(scene.image), scene.time) for scene in ColourModel().stream(url)]
        counts = [wildseg.segment(url, tmp_path / "out", model=ColourModel()).frames for _ in range(2)]
    assert seen == [(number, number / 25) for number in range(20)] and counts == [20, 20]


def test_a_backlog_is_dropped_up_to_the_last_item_that_supersedes_it():
    is_taken, is_made = threading.Event(), threading.Event()

    def items():
        yield "A"
        is_taken.wait()
        yield from "bCdEfg"
        is_made.set()

    kept = without_backlog(items(), threading.Event(), str.isupper)
    assert next(kept) == "A"
    is_taken.set()
    is_made.wait()
    assert list(kept) == ["E", "f", "g"]
