"""Network cameras on this machine's loopback address: RTSP, and MJPEG or MPEG-TS over HTTP."""

import base64
import io
import itertools
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.client import parse_headers

import av
import numpy as np
from PIL import Image
from videos import RED, picture

FPS = 50
_SDP = "v=0\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


def numbered(number):
    """A red box, above a row of ten blocks that spell the number in binary."""
    image = picture((RED, 40, 20))
    image[-16:] = np.repeat(number >> np.arange(10) & 1, 16)[:, None] * 255
    return image


def number_of(image):
    return int((image[-8, 8::16, 0] > 127) @ 2 ** np.arange(10))


class Camera(socketserver.ThreadingTCPServer):
    """`sent` is the number of its latest frame. The first connections end after `lengths` frames each.

    With `stalls` they fall silent instead. `reply` is what to answer in place of a stream.
    """

    daemon_threads = True

    def __init__(self, login=None, lengths=(), stalls=False, reply=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Connection)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        self.lengths = iter(lengths)
        self.stalls = stalls
        self.reply = reply
        self.requests = []
        self.sent = 0
        self.viewers = 0
        self.is_off = threading.Event()

    def images(self):
        for _ in itertools.islice(itertools.count(), next(self.lengths, None)):
            if self.is_off.wait(1 / FPS):
                return
            self.sent += 1
            yield numbered(self.sent)
        self.is_off.wait(None if self.stalls else 0)


@contextmanager
def camera(**options):
    with Camera(**options) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.is_off.set()
            server.shutdown()


def file_reply(content):
    return b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(content), content)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.viewers += 1
        with suppress(OSError, av.FFmpegError):
            while (line := self.rfile.readline().decode()) and self._answer(*line.split()):
                pass
        self.server.viewers -= 1

    def _answer(self, method, path, version):
        """Whether to wait for another request."""
        headers = parse_headers(self.rfile)
        self.server.requests.append((path, headers["Authorization"]))
        is_rtsp = version.startswith("RTSP")

        def send(status, *lines, body=""):
            lines += (f"CSeq: {headers['CSeq']}",) if is_rtsp else ("Connection: close",)
            self.wfile.write("\r\n".join([f"{version} {status}", *lines, "", body]).encode())

        if headers["Authorization"] != self.server.authorization:
            send("401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"', "Content-Length: 0")
            return is_rtsp
        if self.server.reply:
            self.wfile.write(self.server.reply)
        elif method == "DESCRIBE":
            send("200 OK", "Content-Type: application/sdp", f"Content-Length: {len(_SDP)}", body=_SDP)
        elif is_rtsp:
            send("200 OK", "Session: 1", "Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
            if method == "PLAY":
                self._send_rtp()
        elif path.startswith("/ts"):
            send("200 OK", "Content-Type: video/mp2t")
            self._send_ts()
        else:
            send("200 OK", "Content-Type: multipart/x-mixed-replace; boundary=frame")
            self._send_jpegs()
        return is_rtsp and method != "PLAY"

    def _send_jpegs(self):
        for image in self.server.images():
            Image.fromarray(image).save(jpeg := io.BytesIO(), "JPEG", quality=90)
            self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n" % jpeg.getvalue())

    def _send_ts(self):
        with av.open(self.wfile, "w", "mpegts", container_options={"flush_packets": "1"}) as output:
            for packet in self._encoded(output.add_stream("libx264", FPS).codec_context):
                packet.stream = output.streams[0]
                output.mux(packet)

    def _send_rtp(self):
        """RFC 6184's single NAL units, interleaved with RTSP as RFC 2326 has it."""
        sequence = itertools.count()
        for packet in self._encoded(av.CodecContext.create("libx264", "w")):
            units = [unit.rstrip(b"\0") for unit in bytes(packet).split(b"\0\0\1")[1:]]
            for unit in units:
                kind = 96 | (128 if unit is units[-1] else 0)
                rtp = struct.pack(">BBHII", 128, kind, next(sequence), packet.pts * 90000 // FPS, 1) + unit
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)

    def _encoded(self, encoder):
        encoder.height, encoder.width = numbered(0).shape[:2]
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = Fraction(1, FPS)
        encoder.options = {"tune": "zerolatency", "preset": "ultrafast", "g": "10"}
        for number, image in enumerate(self.server.images()):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = number
            yield from encoder.encode(frame)
