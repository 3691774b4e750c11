"""EOPSN: void suppression, then classes discovered in the void and grown by exemplar mining."""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_area, nms

from wildseg.core.boxes import mirrored_boxes
from wildseg.methods.baselines.supervision import SuppressedVoid
from wildseg.methods.config import MethodConfig
from wildseg.methods.eopsn.clustering import cosine_distances, find_classes
from wildseg.methods.rois import Rois, Role, VoidMap
from wildseg.methods.supervision import SampleView
from wildseg.support.processes import Team

_MIN_AREA = 32**2
_COLLECTED_PER_PASS = 20
_NO_OVERLAP = 1e-7

# (sample, unmirrored corners as shares of the image, class index)
ExemplarBox = tuple[int, list[float], int]
# (sample, corners likewise, proposal score, feature)
VoidFeature = tuple[int, list[float], float, Tensor]


class ExemplarMining(SuppressedVoid):
    """Every process keeps the same exemplars: what one finds is shared at the end of each step."""

    def __init__(self, config: MethodConfig, known_classes: int) -> None:
        super().__init__(config, known_classes)
        self.exemplars: dict[int, list[ExemplarBox]] = {}  # by sample
        self.features: list[VoidFeature] = []
        self.discovered = self.steps = 0
        self._mined: list[ExemplarBox] = []
        self._seen: list[VoidFeature] = []
        self._guide: int | None = None  # the sample whose exemplars this pass mines with

    def begin_step(self, progress: float, device: torch.device) -> None:
        self.ready = progress >= self.config.eopsn.start
        slots = torch.arange(self._outputs, device=device) > self.background
        self.class_bias = torch.where(slots, 0.0 if self.ready else -1e4, 0.0)

    def extra_samples(self) -> list[int]:
        holders = list(self.exemplars)
        self._guide = holders[int(torch.randint(len(holders), ()))] if holders else None
        return [] if self._guide is None else [self._guide]

    def extra_truth(self, view: SampleView, device: torch.device) -> list[Rois]:
        held = self.exemplars.get(view.sample)
        if not held:
            return []
        shares = torch.tensor([box for _, box, _ in held], device=device)
        boxes = _as_seen(shares, view) * shares.new_tensor(view.size_hw[::-1] * 2)
        return [Rois.of(boxes, Role.EXEMPLAR, torch.tensor([label for *_, label in held], device=device))]

    def extra_rois(self, view: SampleView, void: VoidMap) -> list[Rois]:
        held = self.extra_truth(view, void.void.device) if view.sample == self._guide else []
        return [Rois.of(exemplars.boxes_xyxy, Role.PROBE) for exemplars in held]

    def observe(self, views: list[SampleView], rois: list[Rois], embeddings: tuple[Tensor, ...]) -> None:
        if not self.ready:
            return
        probes = embeddings[-1][rois[-1].have(Role.PROBE)]  # the guide is the last image
        seen: list[VoidFeature] = []
        for view, image, features in zip(views, rois, embeddings, strict=True):
            large = image.have(Role.VOID) & (box_area(image.boxes_xyxy) > _MIN_AREA)
            boxes = image.boxes_xyxy[large]
            scores = image.proposal_scores[large]
            features = features[large]
            shares = _as_seen(boxes / boxes.new_tensor(view.size_hw[::-1] * 2), view).tolist()
            free = torch.ones_like(scores, dtype=torch.bool)
            if self._guide not in (None, view.sample) and len(boxes):
                for index, label in self._mine(probes, features, boxes, scores):
                    self._mined.append((view.sample, shares[index], label))
                    free[index] = False
            distinct = free.nonzero()[:, 0][nms(boxes[free], scores[free], _NO_OVERLAP)].tolist()
            seen += [(view.sample, shares[i], float(scores[i]), features[i].cpu().clone()) for i in distinct]
        if seen and self.discovered < self.config.eopsn.slots:
            chances = torch.tensor([score for _, _, score, _ in seen]).clamp(min=1e-9)
            self._seen += [seen[i] for i in chances.multinomial(min(len(seen), _COLLECTED_PER_PASS)).tolist()]

    def end_step(self, team: Team) -> None:
        if not self.ready:
            return
        self._keep(team.joined(self._mined))
        self.features += team.joined(self._seen)
        self._mined = []
        self._seen = []
        self.steps = self.steps + 1
        if self.steps % self.config.eopsn.cluster_every == 0 and self.features:
            self._add_classes()

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("exemplars", "features", "discovered", "steps")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _mine(self, probes: Tensor, features: Tensor, boxes: Tensor, scores: Tensor) -> list[tuple[int, int]]:
        """For each of the guide's exemplars, the most similar box if it is close enough: index, class."""
        assert self._guide is not None
        distances, nearest = cosine_distances(probes, features).min(dim=1)
        close = (distances < max(0.01, self.config.eopsn.max_distance - 5e-5 * self._count)).nonzero()[:, 0]
        kept = close[nms(boxes[nearest[close]], scores[nearest[close]], _NO_OVERLAP)].tolist()
        return [(int(nearest[probe]), self.exemplars[self._guide][probe][2]) for probe in kept]

    def _add_classes(self) -> None:
        samples, boxes, scores, features = zip(*self.features, strict=True)
        classes = find_classes(
            torch.stack(features),
            torch.tensor(scores),
            torch.tensor(samples),
            self.config.eopsn,
            used_share=self.discovered / self._outputs,
            exemplars=self._count,
            seed=self.steps,
        )
        for members in classes[: self.config.eopsn.slots - self.discovered]:
            self.discovered += 1
            self._keep(
                [(samples[member], boxes[member], self.background + self.discovered) for member in members]
            )
        self.features = []

    def _keep(self, exemplars: list[ExemplarBox]) -> None:
        for exemplar in exemplars:
            self.exemplars.setdefault(exemplar[0], []).append(exemplar)

    @property
    def _count(self) -> int:
        return sum(map(len, self.exemplars.values()))

    @property
    def _outputs(self) -> int:
        return self.background + 1 + self.config.eopsn.slots


def _as_seen(shares_xyxy: Tensor, view: SampleView) -> Tensor:
    """Between the stored and the seen orientation, either way."""
    return mirrored_boxes(shares_xyxy, 1.0) if view.mirrored else shares_xyxy
