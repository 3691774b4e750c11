"""One pass of training: from features and targets to named losses."""

import torch
from torch import Tensor
from torch.nn import functional

from wildseg.core.evidence import THING_CHANNEL
from wildseg.methods import losses
from wildseg.methods.rois import Rois, Role, VoidMap, draw, sample_rois
from wildseg.methods.supervision import SampleView
from wildseg.networks.box_coding import HEAD_WEIGHTS, encode, jittered, scaled
from wildseg.networks.fpn.network import Dense, PanopticFPN
from wildseg.networks.network import DataFacts, Features, Objective
from wildseg.networks.pooling import pool_each
from wildseg.networks.sampling import Sampling
from wildseg.networks.targets import Targets

_SEMANTIC_WEIGHT = 0.5
_PANOPTIC_DICE_WEIGHT = 1.0
_PRESENCE_WEIGHT = 4.0
_MAX_PROPOSAL_LOSS = 10.0


class FpnObjective(Objective[PanopticFPN]):
    def __init__(self, network: PanopticFPN, sampling: Sampling, data: DataFacts, *, uses_dice: bool) -> None:
        super().__init__(network)
        self.sampling = sampling
        self.boxes_as_masks = data.boxes_as_masks
        self.uses_dice = uses_dice
        self.has_things = bool(network.blueprint.classes.things)
        self.has_thingness = network.blueprint.config.thingness
        self.void_channel = network.pixel_outputs - 1
        classes = network.blueprint.classes
        device = next(network.parameters()).device
        things, stuff = (
            losses.balancing_weights(
                [data.class_counts.get(c.name, 0) for c in group], sampling.class_balance
            ).to(device)
            for group in (classes.things, classes.stuff)
        )
        self.supervision.class_weights = functional.pad(
            things, (0, network.class_outputs - len(things)), value=1
        )
        self.pixel_weights = functional.pad(stuff, (1, 1), value=1)

    def forward(
        self, features: list[Features], targets: list[Targets], views: list[SampleView]
    ) -> dict[str, Tensor]:
        images = [self.network.dense(each) for each in features]
        terms = self._pixel_losses(images, targets)
        if not self.has_things:  # with no label in the pass, other processes still wait for a gradient
            return terms or {"semantic": 0 * images[0].pixel_logits.float().mean()}
        if self.has_thingness:
            thingness = [self._thingness_loss(*pair) for pair in zip(images, targets, strict=True)]
            terms["thingness"] = torch.stack(thingness).mean()
        voids = [self._void_map(*pair) for pair in zip(images, targets, strict=True)]
        rois = [self._rois(*each) for each in zip(images, targets, voids, views, strict=True)]
        terms |= self._proposal_losses(images, targets, voids)
        terms |= self._box_losses(images, targets, rois, views)
        terms |= self._mask_losses(images, targets, rois)
        own = list(map(self.network.own_losses, features, targets, voids, strict=True))
        return terms | {name: torch.stack([each[name] for each in own]).mean() for name in own[0]}

    def _pixel_losses(self, images: list[Dense], targets: list[Targets]) -> dict[str, Tensor]:
        step = self.network.pixel_loss_stride // self.network.label_stride
        logits = []
        labels = []
        presence = []
        for image, target in zip(images, targets, strict=True):
            if not target.labels_background:
                continue
            wanted = target.semantic[step // 2 :: step, step // 2 :: step].long()
            readings = [image.pixel_logits]
            if image.presence_logits is not None:
                readings.append(image.judged_logits())
                presence.append(losses.presence_loss(image.presence_logits, wanted.flatten()))
            for reading in readings:
                logits.append(_fitted(reading, wanted).permute(1, 2, 0).flatten(0, 1))
                labels.append(wanted.flatten())
        if not logits:
            return {}
        wanted = torch.cat(labels)
        if not self.supervision.trains_void:
            wanted[wanted == self.void_channel] = losses.IGNORE
        found = torch.cat(logits).float()
        terms = {"semantic": _SEMANTIC_WEIGHT * losses.semantic_loss(found, wanted, self.pixel_weights)}
        if self.uses_dice:
            weight = _PANOPTIC_DICE_WEIGHT if self.has_things else _SEMANTIC_WEIGHT
            terms["dice"] = weight * losses.dice_loss(found, wanted)
        if presence:
            terms["presence"] = _PRESENCE_WEIGHT * torch.stack(presence).mean()
        return terms

    def _thingness_loss(self, image: Dense, target: Targets) -> Tensor:
        cell = len(target.semantic) // len(image.thing_logits)
        wanted = target.semantic[cell // 2 :: cell, cell // 2 :: cell]
        void = wanted == self.void_channel
        is_object = target.instances[cell // 2 :: cell, cell // 2 :: cell] >= 0
        return losses.thingness_loss(
            image.thing_logits,
            thing=(wanted == THING_CHANNEL) | (void & is_object),
            stuff=(wanted > THING_CHANNEL) & ~void,
            unlabelled=void & ~is_object & (not target.labels_background),
        )

    def _void_map(self, image: Dense, target: Targets) -> VoidMap:
        """Where stuff is not labelled, void is the unlabelled area that looks like an object."""
        void = (target.semantic == self.void_channel) & self.supervision.trains_void
        if not target.labels_background:
            void &= (_fitted(image.thing_logits.detach()[None], void)[0] > 0) & self.has_thingness
        return VoidMap(void, self.network.label_stride, self.supervision.config.void_share)

    def _rois(self, image: Dense, target: Targets, void: VoidMap, view: SampleView) -> Rois:
        sampling = self.sampling
        proposals = image.proposals.best(view.size_hw, sampling.proposals, sampling.proposal_pool)
        if target.ignored is not None:
            counted = ~VoidMap(target.ignored, void.stride).covers(proposals[0])
            proposals = proposals[0][counted], proposals[1][counted]
        labelled = Rois.of(target.boxes_xyxy, Role.FOREGROUND, target.class_indices)
        truth = Rois.cat([labelled, *self.supervision.extra_truth(view, target.boxes_xyxy.device)])
        return Rois.cat(
            [sample_rois(*proposals, truth, void, sampling.rois), *self.supervision.extra_rois(view, void)]
        )

    def _proposal_losses(
        self, images: list[Dense], targets: list[Targets], voids: list[VoidMap]
    ) -> dict[str, Tensor]:
        unsure = [
            void if target.ignored is None else VoidMap(void.void | target.ignored, void.stride, void.share)
            for target, void in zip(targets, voids, strict=True)
        ]
        sums = [
            torch.stack(self.network.proposal_loss(image.proposals, target.boxes_xyxy, void.covers))
            for image, target, void in zip(images, targets, unsure, strict=True)
        ]
        totals = torch.stack(sums).sum(dim=0)
        score, box = (totals[:2] / totals[2].clamp(min=1)).clamp(max=_MAX_PROPOSAL_LOSS)
        return {"proposal_score": score, "proposal_box": box}

    def _box_losses(
        self, images: list[Dense], targets: list[Targets], rois: list[Rois], views: list[SampleView]
    ) -> dict[str, Tensor]:
        features = self.network.box_features(
            [image.maps for image in images], [each.boxes_xyxy for each in rois]
        )
        outputs = self.network.box_outputs(features, self.supervision.class_bias)
        pooled = Rois.cat(rois)
        with torch.autocast(features.device.type, enabled=False):
            self.supervision.observe(
                views, rois, outputs.embeddings.detach().split([len(r.roles) for r in rois])
            )
        foreground = pooled.have(Role.FOREGROUND)
        true_boxes = [
            t.boxes_xyxy[r.objects[r.have(Role.FOREGROUND)]] for t, r in zip(targets, rois, strict=True)
        ]
        wanted = encode(torch.cat(true_boxes), pooled.boxes_xyxy[foreground], HEAD_WEIGHTS)
        box = losses.box_loss(
            outputs.deltas[foreground], wanted, int((self.supervision.labels(pooled) >= 0).sum())
        )
        return self.supervision.losses(outputs.class_logits, outputs.objectness_logits, pooled) | {"box": box}

    def _mask_losses(
        self, images: list[Dense], targets: list[Targets], rois: list[Rois]
    ) -> dict[str, Tensor]:
        network = self.network
        masked = []
        windows = []
        wanted = []
        for image, target, each in zip(images, targets, rois, strict=True):
            boxes, objects = self._mask_boxes(target, each)
            if len(objects):
                masked.append(image.maps)
                windows.append(scaled(boxes, network.mask_margin))
                masks = target.instances == objects[:, None, None].short()
                with torch.autocast(masks.device.type, enabled=False):
                    wanted.append(pool_each(masks, windows[-1], network.label_stride, network.mask_size))
        if not masked:
            return {}
        logits = network.mask_logits(masked, windows)
        shares = torch.cat(wanted).clamp(0, 1)
        if not self.uses_dice:
            return {"mask": losses.mask_loss(logits, (shares >= 0.5).float())}
        return {"mask": losses.mask_loss(logits, shares) + losses.mask_dice_loss(logits, shares)}

    def _mask_boxes(self, target: Targets, rois: Rois) -> tuple[Tensor, Tensor]:
        """Boxes for the mask head to train on, and the object of each."""
        sampling = self.sampling
        has_mask = target.has_mask | self.boxes_as_masks
        if sampling.mask_jitter is not None:
            objects = draw(has_mask, sampling.masks)
            return jittered(target.boxes_xyxy[objects], sampling.mask_jitter), objects
        usable = rois.have(Role.FOREGROUND) & torch.isin(rois.objects, has_mask.nonzero()[:, 0])
        chosen = draw(usable, sampling.masks)
        return rois.boxes_xyxy[chosen], rois.objects[chosen]


def _fitted(maps: Tensor, labels: Tensor) -> Tensor:
    """(C, h, w) maps at the size of the labels."""
    if maps.shape[1:] == labels.shape:
        return maps
    return functional.interpolate(maps[None], labels.shape, mode="bilinear")[0]
