import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import roi_align
from toys import build_network

from wildseg import Category, ClassTable
from wildseg.networks.box_coding import HEAD_WEIGHTS, decode, encode
from wildseg.networks.fpn.proposals import ProposalField
from wildseg.networks.pooling import pool, pool_each, pool_mean
from wildseg.training.recipe import load_recipe

CLASSES = ClassTable.of([Category(1, "cat", True), Category(2, "dog", True)])


def random_boxes(count):
    corners = 2 + 10 * torch.rand(count, 2)
    return torch.cat([corners, corners + 1 + 20 * torch.rand(count, 2)], dim=1)


@given(st.integers(0, 2**32))
def test_pooling_equals_densely_sampled_roi_align(seed):
    torch.manual_seed(seed)
    maps, boxes = torch.randn(3, 9, 11), random_boxes(3)
    grid, mean = (roi_align(maps[None], [boxes], bins, 1 / 4, 64, aligned=True) for bins in (3, 1))
    close = {"atol": 2e-3, "rtol": 0}
    assert_close(pool(maps, boxes, 4, 3), grid, **close)
    assert_close(pool_mean(maps.permute(1, 2, 0), boxes, 4), mean.flatten(1), **close)
    assert_close(pool_each(maps, boxes, 4, 3), grid[range(3), range(3)], **close)


@given(st.integers(0, 2**32))
def test_box_coding_equals_torchvision(seed):
    torch.manual_seed(seed)
    boxes, references = random_boxes(5), random_boxes(5)
    deltas = encode(boxes, references, HEAD_WEIGHTS)
    assert_close(deltas, BoxCoder(HEAD_WEIGHTS).encode_single(boxes, references), atol=1e-4, rtol=1e-4)
    assert_close(decode(deltas, references, HEAD_WEIGHTS), boxes, atol=1e-3, rtol=0)


def test_the_quick_class_head_gives_a_distribution(recipe):
    network = build_network(load_recipe(recipe, {}), CLASSES)
    features = 100 * torch.randn(5, network.classifier.in_features)
    assert_close(network.box_outputs(features).class_logits.exp().sum(dim=1), torch.ones(5))
    assert network.box_outputs(features, torch.tensor([-1e4, 0, 0])).class_logits.exp()[:, 0].max() == 0


def test_the_resnet_network_freezes_what_the_paper_freezes(parts):
    recipe = load_recipe("paper-dual-decision", {"network.backbone": str(parts / "resnet")})
    network = build_network(recipe, CLASSES)
    trained = {name.split(".")[0] for name, p in network.backbone.named_parameters() if p.requires_grad}
    assert trained == {"layer2", "layer3", "layer4"}
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    field = network.dense({"pixels": torch.zeros(1, 3, 64, 128)}).proposals
    assert field.group_sizes == [3 * cells for cells in (512, 128, 32, 8, 2)]
    assert_close(field.anchors_xyxy[1], torch.tensor([-16.0, -16, 16, 16]))


def test_proposals_are_clipped_and_compete_within_their_group():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 11], [5, 5, 5.5, 9], [0, 0, 10, 10], [15, 15, 30, 30]])
    logits = torch.tensor([0.6, 0.7, 0.9, 0.5, 0.8]).logit()
    found, scores = ProposalField(logits, boxes, boxes, boxes, [3, 2]).best((20, 25), count=9, pool_size=9)
    assert found.tolist() == [[15, 15, 25, 20], [0, 0, 10, 11], [0, 0, 10, 10]]
    assert_close(scores, torch.tensor([0.8, 0.7, 0.5]))
