"""Measure the activation ranges of a model's detector, and print its entry for engine/int8_ranges.toml.

python benchmarks/int8_ranges.py TRAINING_DATA [--model M]
"""

import argparse
import json

import numpy as np
import onnx

from wildseg.datasets.layouts import open_dataset
from wildseg.engine.int8 import activations
from wildseg.engine.onnx_export import export_graphs
from wildseg.engine.runtime import CompiledGraph
from wildseg.inference.store import open_model
from wildseg.media.images import read_image
from wildseg.media.resizing import resize


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="coco")
    parser.add_argument("--images", type=int, default=16)
    options = parser.parse_args()
    model = open_model(options.model)
    traced = onnx.load_from_string(dict(export_graphs(model, ["detector"]))["detector"])
    names = activations(traced.graph)
    del traced.graph.output[:]
    traced.graph.node.extend(onnx.helper.make_node("ReduceMax", [n], [f"{n}/top"], keepdims=0) for n in names)
    traced.graph.output.extend(onnx.ValueInfoProto(name=f"{name}/top") for name in names)
    graph, tops = CompiledGraph.from_onnx("tops", traced.SerializeToString()), []
    for sample in open_dataset(options.data, "train").samples[: options.images]:
        image = read_image(sample.image_path)
        tops.append(graph(resize(image, model.spec.network.detector_size.fit_hw(image.shape))))
    # The typical photo's peak: clipping a rare outlier costs less than coarser steps for all values.
    ranges = [float(f"{top:.3g}") for top in np.median(tops, axis=0)]
    print(f"{json.dumps(model.spec.network.detector)} = {ranges}")


if __name__ == "__main__":
    main()
