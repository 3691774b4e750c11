"""Measure the activation ranges of a model's detector, and print its entry for int8_ranges.toml.

python benchmarks/int8_ranges.py TRAINING_DATA [--model M]
"""

import argparse
import json
from dataclasses import replace

import numpy as np
import onnx

from wildseg.datasets.layouts import open_dataset
from wildseg.media.images import read_image
from wildseg.model.store import open_model
from wildseg.networks.frozen.graphs import detector_graph
from wildseg.runtime.compiled import CompiledRunner, compile_graph
from wildseg.runtime.onnx_export import export_graphs
from wildseg.support.hub import pinned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="coco")
    parser.add_argument("--images", type=int, default=16)
    options = parser.parse_args()
    model = open_model(options.model)
    graph = detector_graph(model.spec.network.detector, model.spec.classes.things)
    exported = onnx.load_from_string(next(export_graphs([graph], [graph.name]))[1])
    nodes = exported.graph.node
    rectified = {node.output[0] for node in nodes if node.op_type in ("Relu", "MaxPool")}
    names = {}  # of the first convolution that takes each such input
    for node in nodes:
        if node.op_type == "Conv" and node.input[0] in rectified:
            names.setdefault(node.input[0], node.input[1].rpartition("model.")[2].removesuffix(".weight"))
    del exported.graph.output[:]
    nodes.extend(
        onnx.helper.make_node("ReduceMax", [value], [name], keepdims=0) for value, name in names.items()
    )
    exported.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names.values())
    graph = replace(graph, outputs=tuple(names.values()), precision="mixed", int8_ranges={})
    runner = CompiledRunner(graph, np.array(memoryview(compile_graph(graph, exported.SerializeToString()))))
    samples = open_dataset(options.data, "train").samples[: options.images]
    tops = list(runner.each(model.spec.network.detector_size.fit(read_image(s.image_path)) for s in samples))
    print(f"[{json.dumps(pinned(model.spec.network.detector))}]")
    for name in graph.outputs:
        # The typical photo's peak: clipping a rare outlier costs less than coarser steps for all values.
        print(f"{json.dumps(name)} = {np.median([each[name] for each in tops]):.3g}")


if __name__ == "__main__":
    main()
