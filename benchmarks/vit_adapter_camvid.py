"""Check that Mask2Former on ViT-Adapter-B learns real data: CamVid at a small crop, from BEiTv2's weights.

python benchmarks/vit_adapter_camvid.py CAMVID_ROOT --out runs/vit-adapter
"""

import argparse
import logging
from pathlib import Path

import wildseg

# Only what a CPU forces: a small crop, a shallower head, and a short schedule with its rate to match.
REDUCED = {
    "network.crop": 224,
    "network.stride": 160,
    "network.size.short_side": 288,
    "network.drop_path": 0.0,
    "network.head": {"queries": 24, "pixel_layers": 2, "query_layers": 3, "query_ffn": 1024},
    "sampling.scale_range": [0.8, 1.4],
    "sampling.points": 4096,
    "schedule.batch_size": 2,
    "schedule.learning_rate": 3e-4,
    "schedule.layer_decay": 0.7,
    "schedule.max_gradient_norm": 1.0,
    "schedule.warmup_steps": 40,
    "schedule.hold": 0.4,
    "schedule.checkpoint_seconds": 300,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")

    model = wildseg.train(
        options.camvid, options.out / "model", recipe="video-base", minutes=options.minutes, changes=REDUCED
    )
    wildseg.segment(options.camvid, options.out / "results", model=model, format="vspw")
    scores = wildseg.evaluate(options.camvid, options.out / "results").to_dict()
    print(", ".join(f"{name} {scores[name]:.1f}" for name in ("miou", "vc8", "vc16")))


if __name__ == "__main__":
    main()
