import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import roi_align

from wildseg import Category, ClassTable
from wildseg.inference.box_reader import best_proposals
from wildseg.networks.box_coding import HEAD_WEIGHTS, decode, encode
from wildseg.networks.build import build_network
from wildseg.networks.pooling import pool, pool_each, pool_mean
from wildseg.networks.proposals import ProposalField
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
    _, network = build_network(
        load_recipe(recipe, {}).network, CLASSES, len(CLASSES.things) + 1, torch.device("cpu")
    )
    features = 100 * torch.randn(5, network.classifier.in_features)
    assert_close(network.box_outputs(features).class_logits.exp().sum(dim=1), torch.ones(5))
    assert network.box_outputs(features, torch.tensor([-1e4, 0, 0])).class_logits.exp()[:, 0].max() == 0


@pytest.mark.filterwarnings("ignore")
def test_the_resnet_network_freezes_what_the_paper_freezes(parts):
    config = load_recipe("paper-dual-decision", {"network.backbone": str(parts / "resnet")}).network
    _, network = build_network(config, CLASSES, len(CLASSES.things) + 1, torch.device("cpu"))
    trained = {name.split(".")[0] for name, p in network.backbone.named_parameters() if p.requires_grad}
    assert trained == {"layer2", "layer3", "layer4"}
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    field = network.dense({"pixels": torch.zeros(1, 3, 64, 128)}).proposals
    assert field.group_sizes == [3 * cells for cells in (512, 128, 32, 8, 2)]
    assert_close(field.anchors_xyxy[1], torch.tensor([-16.0, -16, 16, 16]))


@given(st.integers(0, 2**32))
def test_proposals_are_chosen_alike_with_and_without_torch(seed):
    random = np.random.default_rng(seed)
    corners, logits = (
        random.uniform(0, 20, (60, 2)),
        torch.tensor(random.normal(size=60), dtype=torch.float32),
    )
    boxes = torch.tensor(np.hstack([corners, corners + random.uniform(0, 60, (60, 2))]), dtype=torch.float32)
    wanted = ProposalField(logits, boxes, boxes, boxes, [40, 20]).best((100, 100), 60, 1000)[0]
    found = best_proposals(boxes.numpy(), logits.sigmoid().numpy(), np.repeat([0, 1], [40, 20]))
    assert_close(boxes[found], wanted)
