"""Every expected value is worked out by hand, from probabilities chosen to make that easy."""

from math import log

import pytest
import torch
from pytest import approx

from wildseg.methods import losses
from wildseg.methods.config import MethodConfig
from wildseg.methods.method import open_method
from wildseg.methods.rois import NO_CLASS, Rois, Role
from wildseg.networks.fpn.proposals import ProposalField
from wildseg.networks.quick.proposer import proposer_loss
from wildseg.networks.resnet.rpn import rpn_loss


def logs(*rows):
    return torch.tensor(rows).log()


def logits(*probs):
    return torch.tensor(probs).logit()


def test_class_loss():
    loss = losses.class_loss(logs([0.5, 0.25, 0.25], [0.1, 0.1, 0.8]), torch.tensor([0, 2]))
    assert loss == approx(-(log(0.5) + log(0.8)) / 2)


def test_a_rare_class_weighs_more_and_the_mean_annotation_weighs_one():
    assert losses.balancing_weights([900, 100], 0.5).tolist() == approx([1000 / 1200, 3000 / 1200])
    assert losses.balancing_weights([900, 0], 0).tolist() == approx([1, 1])


def test_an_object_labelled_unknown_is_an_object_of_no_class():
    rois = Rois.of(torch.zeros(1, 4), Role.FOREGROUND)
    found = open_method(MethodConfig()).supervision(1).losses(logs([0.3, 0.7]), logits(0.6), rois)
    assert {name: float(value) for name, value in found.items()} == approx(
        {"class": 0, "suppression": -log(0.7), "objectness": -log(0.6)}
    )


def test_suppression_sums_over_known_classes_and_spares_the_background():
    loss = losses.suppression_loss(logs([0.5, 0.25, 0.25], [0.1, 0.1, 0.8]), known_classes=2)
    assert loss == approx(-(log(0.5) + log(0.75) + 2 * log(0.9)) / 2)


def test_objectness_loss():
    loss = losses.objectness_loss(logits(0.8), logits(0.4, 0.1))
    assert loss == approx(-(log(0.8) + log(0.6) + log(0.9)) / 3)


def test_pseudo_label_loss_divides_by_all_void_boxes():
    assert losses.pseudo_label_loss(logits(0.95, 0.9), void_boxes=5) == approx(-(log(0.95) + log(0.9)) / 5)


def test_fused_objectness_loss():
    loss = losses.fused_objectness_loss(logits(0.8), logits(0.4, 0.1), logits(0.95))
    assert loss == approx(-(log(0.8) + log(0.6) + log(0.9) + log(0.95)) / 4)


def test_box_loss_divides_by_foreground_and_background():
    deltas, wanted = torch.tensor([[1.0, -2, 0, 0.5]]), torch.tensor([[0.0, 1, 0, 1]])
    assert losses.box_loss(deltas, wanted, sampled_boxes=3) == approx((1 + 3 + 0.5) / 3)


def test_mask_loss():
    loss = losses.mask_loss(logits(0.9, 0.5, 0.2, 0.2).view(1, 2, 2), torch.tensor([[[1.0, 0], [0, 1]]]))
    assert loss == approx(-(log(0.9) + log(0.5) + log(0.8) + log(0.2)) / 4)


def test_semantic_loss_trains_void_and_ignores_padding():
    pixels = logs([0.7, 0.2, 0.1], [0.2, 0.2, 0.6], [0.01, 0.01, 0.98])
    loss = losses.semantic_loss(pixels, torch.tensor([0, 2, losses.IGNORE]))
    assert loss == approx(-(log(0.7) + log(0.6)) / 2)


def test_thingness_loss_spares_the_object_like_part_of_the_unlabelled_area():
    kinds = torch.tensor([0, 1, 2, 2, 2, 2, 2])
    loss = losses.thingness_loss(
        logits(0.8, 0.3, 0.1, 0.2, 0.4, 0.7, 0.9), kinds == 0, kinds == 1, kinds == 2
    )
    assert loss == approx(-(log(0.8) + log(0.7) + log(0.9) + log(0.8) + log(0.6)) / 5)


def test_empty_sets_cost_nothing_and_keep_a_gradient():
    none, labels = torch.zeros(0, 3, requires_grad=True), torch.zeros(0, dtype=torch.long)
    for loss in (
        losses.class_loss(none, labels),
        losses.suppression_loss(none, 2),
        losses.objectness_loss(none[:, 0], none[:, 0]),
        losses.pseudo_label_loss(none[:, 0], 0),
        losses.box_loss(none, none, 0),
        losses.mask_loss(none, none.detach()),
        losses.semantic_loss(none, labels),
    ):
        assert loss == 0 and loss.requires_grad


def in_third_place(boxes):
    return boxes[:, 0] >= 200


def test_rpn_loss_drops_negative_anchors_on_void():
    anchors = torch.tensor([[0.0, 0, 10, 10], [100, 0, 110, 10], [200, 0, 210, 10], [5, 0, 15, 10]])
    field = ProposalField(logits(0.8, 0.4, 0.99, 0.99), anchors, anchors, torch.zeros(4, 4), [4])
    # IoUs with the truth: 9/11 (positive), 0, 0 (on void) and 6/14 (neither).
    loss = rpn_loss(field, torch.tensor([[1.0, 0, 11, 10]]), in_third_place)
    assert [float(part) for part in loss] == approx([-log(0.8) - log(0.6), 0.1, 2])


def test_quick_proposal_loss_aims_each_score_at_its_iou():
    boxes = torch.tensor([[0.0, 0, 20, 16], [100, 0, 120, 20], [200, 0, 220, 20]])
    field = ProposalField(logits(0.5, 0.25, 0.99), boxes, boxes, torch.zeros(3, 4), [3])
    loss = proposer_loss(field, torch.tensor([[0.0, 0, 20, 20]]), in_third_place)
    score = -log(0.5) * (0.8 - 0.5) ** 2 - log(0.75) * 0.25**2
    assert [float(part) for part in loss] == approx([2 * score, 2 * (1 - 0.8), 1 + 7], rel=1e-5)


# One known class. Columns: that class, background, and void-train's own class.
ROLES = [Role.FOREGROUND, Role.BACKGROUND, Role.VOID, Role.VOID, Role.COMPONENT]
CLASS_PROBS = [[0.6, 0.3, 0.1], [0.1, 0.8, 0.1], [0.2, 0.5, 0.3], [0.5, 0.1, 0.4], [0.3, 0.6, 0.1]]
OBJECTNESS = [0.8, 0.4, 0.95, 0.7, 0.6]
LABELLED = -log(0.6) - log(0.8)
DUAL = {"class": LABELLED / 2, "suppression": -(log(0.8) + log(0.5) + log(0.7)) / 3}
SEEN = -log(0.8) - log(0.6)  # the objectness terms of the foreground and the background


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"name": "void-ignorance"}, {"class": LABELLED / 2}),
        ({"name": "void-background"}, {"class": (LABELLED - log(0.5) - log(0.1)) / 4}),
        ({"name": "void-train"}, {"class": (LABELLED - log(0.3) - log(0.4)) / 4}),
        ({"name": "void-suppression"}, {"class": LABELLED / 2, "suppression": -(log(0.8) + log(0.5)) / 2}),
        ({}, DUAL | {"objectness": (SEEN - log(0.95) - log(0.6)) / 4}),
        ({"component_delta": 0.9}, DUAL | {"objectness": (SEEN - log(0.95)) / 3}),
        ({"pseudo_labels": False}, DUAL | {"objectness": SEEN / 2}),
        ({"delta": 0.0}, DUAL | {"objectness": (SEEN - log(0.95) - log(0.7) - log(0.6)) / 5}),
        ({"objectness_loss": "paper"}, DUAL | {"objectness": SEEN / 2, "pseudo_label": -log(0.95 * 0.6) / 3}),
    ],
)
def test_each_method_treats_void_its_own_way(settings, expected):
    config = MethodConfig(**settings)
    count = 5 if config.name == "dual-decision" else 4  # only it has component boxes
    rois = Rois.of(torch.zeros(count, 4), Role.VOID, torch.tensor([0] + [NO_CLASS] * (count - 1)))
    rois.roles = torch.tensor(ROLES[:count])
    found = (
        open_method(config)
        .supervision(1)
        .losses(logs(*CLASS_PROBS[:count]), logits(*OBJECTNESS[:count]), rois)
    )
    assert {name: float(value) for name, value in found.items()} == approx(expected, rel=1e-5)
