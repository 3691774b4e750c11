"""A new family of networks, and a new method, each need one entry in a dict and no other change."""

import numpy as np
import torch
from toys import read_json

import wildseg
from wildseg import PixelProbs
from wildseg.media.images import read_image
from wildseg.methods import METHODS, losses
from wildseg.methods.method import Method
from wildseg.methods.rois import Role
from wildseg.methods.supervision import Supervision
from wildseg.networks import FAMILIES
from wildseg.networks.family import Family
from wildseg.networks.network import Network, Objective
from wildseg.networks.reading import FinderCandidates, KnownCandidates, Reading
from wildseg.runtime.graph import IMAGE, Graph


class Colours(Family):
    """Each pixel's class, from its colour alone. It finds no objects."""

    def build(self, *, pretrained):
        return ColourNetwork(self)

    def graphs(self, trained):
        return [Graph("colours", trained, {"image": IMAGE}, ("probs",))]

    def read(self, runners, images):
        return (ColourReading(outputs["probs"]) for outputs in runners["colours"].each(images))


class ColourNetwork(Network):
    def __init__(self, blueprint):
        super().__init__(blueprint)
        self.layer = torch.nn.Linear(3, len(blueprint.classes.stuff) + 2)

    def forward(self, image):
        return {"probs": self.layer(image / 64 - 2).softmax(dim=2).permute(2, 0, 1)}

    def objective(self, sampling, data):
        return ColourObjective(self)


class ColourObjective(Objective):
    def forward(self, features, targets, views):
        probs = torch.cat([self.network(**each)["probs"].flatten(1).T for each in features])
        return {
            "colour": losses.semantic_loss(
                probs.log(), torch.cat([t.semantic.flatten().long() for t in targets])
            )
        }


class ColourReading(Reading):
    def __init__(self, probs):
        self.pixels = PixelProbs(np.ascontiguousarray(probs))

    def known(self):
        return KnownCandidates(np.zeros((0, 4)), np.zeros((0, 3)), None)

    def found(self):
        return FinderCandidates(np.zeros((0, 4)), np.zeros(0), None)


def test_a_toy_family_trains_segments_and_exports(tmp_path, shapes, recipe, monkeypatch):
    monkeypatch.setitem(FAMILIES, "colours", f"{__name__}:Colours")
    changes = {"network.architecture": "colours", "schedule.learning_rate": 0.2}
    model = wildseg.train(shapes, tmp_path / "model", recipe=recipe, steps=30, changes=changes)
    for folder in (model, wildseg.export(tmp_path / "onnx", model=model)):
        wildseg.segment(shapes, folder / "run", model=folder, overlays=False)
        assert wildseg.evaluate(shapes, folder / "run", resamples=0)["stuff"].pq > 50


class Timid(Method):
    """All void is an object, and no unknown object is more than half sure."""

    supervised_by = f"{__name__}:AllVoidIsObjects"

    def unknown_scores(self, scores):
        return scores.objectness / 2


class AllVoidIsObjects(Supervision):
    def losses(self, class_logits, objectness_logits, rois):
        objects, rest = (objectness_logits[rois.have(role)] for role in (Role.VOID, Role.BACKGROUND))
        own = {"timid": losses.objectness_loss(objects, rest)}
        return super().losses(class_logits, objectness_logits, rois) | own


def test_a_toy_method_trains_and_decides(tmp_path, shapes, recipe, monkeypatch):
    monkeypatch.setitem(METHODS, "timid", f"{__name__}:Timid")
    changes = {"method.name": "timid", "thresholds.mask_weight": 0}
    model = wildseg.train(shapes, tmp_path, recipe=recipe, unknown="pentagon", steps=3, changes=changes)
    assert any("loss/timid" in point for point in read_json(model / "history.json"))
    objects = wildseg.load(model, unknown_threshold=0).evidence(read_image(shapes / "images/1.png")).objects
    assert 0 < objects.scores[objects.is_unknown].max() <= 0.5
