"""wildseg beside its peers, in turn: warm on photos, as a whole process, and on video."""

import itertools
import os
import statistics
import warnings
from dataclasses import replace
from pathlib import Path

from PIL import Image
from timing import command, print_head, print_row, python, seconds

import wildseg
from wildseg.media.clips import open_clip
from wildseg.model.loading import stored_graphs
from wildseg.runtime.graph import Graph, Runner, Values
from wildseg.runtime.onnx_export import export_graphs

WARM_UP, TIMED = 2, 10


def on_onnx_runtime() -> wildseg.Model:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    class OnnxRunner(Runner):
        def __init__(self, graph: Graph, onnx: bytes) -> None:
            options = onnxruntime.SessionOptions()
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the graphs take turns
            self.graph = graph
            self.session = onnxruntime.InferenceSession(onnx, options)

        def __call__(self, values: Values) -> dict:
            outputs = self.session.run(
                None, {each.name: values[each.name] for each in self.session.get_inputs()}
            )
            return dict(zip(self.graph.outputs, outputs, strict=True))

    model = wildseg.load(device="cpu")
    exported = export_graphs(stored_graphs(model.stored[0]), model.predictors[0].runners)
    runners = {graph.name: OnnxRunner(graph, onnx) for graph, onnx in exported}
    model.predictors[0] = replace(model.predictors[0], runners=runners)
    return model


def print_tables(data: Path, scratch: Path) -> None:
    import peers
    import transformers

    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    runners = {
        "wildseg `coco`": wildseg.load(device="cpu").segment,
        "EoMT-S at 640, as shipped": peers.eomt_small(),
        "Mask2Former Swin-T, as shipped (short side 800)": peers.mask2former_tiny(),
        "Mask2Former Swin-T at 384x384": peers.mask2former_tiny(size={"height": 384, "width": 384}),
        "DETR and SAM 2.1 through transformers": peers.detr_and_sam(),
        "EoMT-S in bfloat16": peers.eomt_small("bfloat16"),
        "EoMT-S on OpenVINO, in bfloat16": peers.eomt_small("openvino"),
        "wildseg `coco` on ONNX Runtime, in float32": on_onnx_runtime().segment,
        "wildseg `coco-accurate`": wildseg.load("coco-accurate", device="cpu").segment,
    }
    paths = sorted((data / "coco/train2017").iterdir())[: WARM_UP + TIMED]
    by_photo = [[seconds(runner, path) for runner in runners.values()] for path in paths][WARM_UP:]
    times = dict(zip(runners, zip(*by_photo, strict=True), strict=True))
    means = {name: statistics.mean(each) for name, each in times.items()}
    ours, *rivals = list(runners)[:3]
    print_head("Warm, file to result", "Mean, ms", "Range, ms", "Time over wildseg's")
    for name, each in times.items():
        span = f"{1000 * min(each):.0f} to {1000 * max(each):.0f}"
        print_row(name, f"{1000 * means[name]:.0f}", span, f"{means[name] / means[ours]:.2f}")

    script = Path(__file__).with_name("peers.py")
    pairs = [
        (
            seconds(python, "-m", "wildseg", "segment", path, "--out", scratch / path.stem),
            seconds(python, script, path),
        )
        for path in paths[:5]
    ]
    own, theirs = map(statistics.median, zip(*pairs, strict=True))
    print_head("End to end", "wildseg, s", "Peer, s", "Ratio")
    print_row(
        "One photo as a whole process; a minimal EoMT-S script",
        f"{own:.2f}",
        f"{theirs:.2f}",
        f"{theirs / own:.1f}",
    )

    clip, peer = data / "clips/dog_path.mp4", min(rivals, key=means.get)
    frames, taken = sum(1 for _ in open_clip(clip).frames([])), []
    for frame in itertools.islice(open_clip(clip).frames([]), 0, None, frames // 5):
        Image.fromarray(frame.image).save(scratch / "frame.bmp")
        taken.append(seconds(runners[peer], scratch / "frame.bmp"))
    own, theirs = (
        command("segment", clip, "--out", scratch / "video").process,
        frames * statistics.median(taken),
    )
    print_row(f"{frames} frames of 720p; {peer}", f"{own:.1f}", f"{theirs:.0f}", f"{theirs / own:.1f}")
