"""Take one training step of the large recipe, with random weights and a small crop. It needs about 15 GB.

python benchmarks/large_step.py CAMVID_ROOT
"""

import argparse
import json
import tempfile
from pathlib import Path

import timm
from safetensors import safe_open

import wildseg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        timm.models.save_for_hf(
            timm.create_model("beitv2_large_patch16_224"), folder / "vit", safe_serialization=True
        )
        changes = {"network.backbone": str(folder / "vit"), "schedule.batch_size": 1}
        model = wildseg.train(options.data, folder / "model", recipe="video-224", steps=1, changes=changes)
        with safe_open(model / "model.safetensors", "pt") as weights:
            count = sum(weights.get_tensor(key).numel() for key in list(weights.keys()))
        training = json.loads((model / "model.json").read_bytes())["training"]
        print(
            f"{count / 1e6:.0f} million weights; {training['steps'] - training['skipped_steps']} step taken"
        )
        print(json.loads((model / "history.json").read_bytes()))


if __name__ == "__main__":
    main()
