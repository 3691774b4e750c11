"""Run under torchrun by a test: trains, and records what this process saw and held at each step."""

import hashlib
import os
import sys
from pathlib import Path

from toys import EAGER_EOPSN, write_json

import wildseg
from wildseg.training.trainer import Trainer

data, recipe, out = map(Path, sys.argv[1:])
record = {"samples": [], "weights": []}
real_step = Trainer._step


def recorded_step(trainer, batch, progress):
    taken = real_step(trainer, batch, progress)
    weights = b"".join(
        parameter.detach().cpu().numpy().tobytes() for parameter in trainer.network.parameters()
    )
    record["weights"].append(hashlib.sha256(weights).hexdigest())
    record["samples"] += [example.view.sample for example in batch]
    record["exemplars"] = trainer.supervision.exemplars
    return taken


Trainer._step = recorded_step
changes = {
    "schedule": {"batch_size": 4, "images_per_pass": 1},
    "method": {"name": "eopsn", "eopsn": EAGER_EOPSN},
}
wildseg.train(data, out / "model", recipe=recipe, unknown="pentagon", steps=8, changes=changes, device="cpu")
write_json(out / f"rank{os.environ['RANK']}.json", record)
