from math import log
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
import transformers
from pytest import approx
from torch.testing import assert_close
from toys import build_network, read_json, write_json, write_shapes
from transformers.models.mask2former import modeling_mask2former as reference

import wildseg
from wildseg import Category, ClassTable
from wildseg.datasets.layouts import open_dataset
from wildseg.datasets.tables import _table, remapped_to_vspw, vspw_classes
from wildseg.methods.losses import IGNORE
from wildseg.model.spec import ModelSpec
from wildseg.model.store import open_model
from wildseg.model.weights import load_network
from wildseg.networks.mask2former import losses
from wildseg.networks.mask2former.deformable import DeformableAttention
from wildseg.networks.mask2former.objective import QueryObjective, QueryOutputs
from wildseg.networks.mask2former.reading import class_probs, window_starts
from wildseg.networks.mask2former.vit_adapter import VitAdapter
from wildseg.networks.targets import Targets
from wildseg.training.optimizer import build_optimizer
from wildseg.training.recipe import load_recipe

HEAD = {
    "width": 32,
    "heads": 2,
    "queries": 8,
    "pixel_layers": 1,
    "query_layers": 2,
    "pixel_ffn": 32,
    "query_ffn": 64,
}


def tiny(parts, architecture="vit-adapter", crop=64):
    backbone = str(parts / ("swin" if architecture == "swin" else "beit"))
    network = {"architecture": architecture, "backbone": backbone, "crop": crop, "head": HEAD, "drop_path": 0}
    return {
        "network": network | {"size": {"short_side": 64}},
        "schedule": {"batch_size": 2, "learning_rate": 3e-3, "warmup_steps": 5},
        "sampling": {"points": 256, "colour_jitter": False, "scale_range": [0.9, 1.2]},
    }


def test_with_silent_injectors_the_trunk_equals_timms():
    vit = timm.create_model(
        "beitv2_base_patch16_224", embed_dim=32, depth=8, num_heads=2, img_size=64, init_values=1.0
    )
    pixels = torch.randn(2, 3, 64, 64)
    expected = vit.eval().forward_intermediates(pixels, indices=[1, 3, 5, 7], intermediates_only=True)
    adapter = VitAdapter(vit, heads=2, drop_path=0.1).eval()
    for gamma, same in ((0.0, True), (1.0, False)):
        for injector in adapter.injectors:
            injector.gamma.data.fill_(gamma)
        assert all(map(torch.equal, adapter.interact(pixels)[1], expected, strict=True)) == same
    assert [tuple(maps.shape[1:]) for maps in adapter(pixels)] == [(32, side, side) for side in (16, 8, 4, 2)]


def test_the_large_recipe_has_the_published_parameter_count(tmp_path):
    write_json(tmp_path / "config.json", {"architecture": "beitv2_large_patch16_224", "pretrained_cfg": {}})
    # The published 571 million are for crop 896, 200 queries and ADE20K's 150 classes.
    changes = {"network": {"backbone": str(tmp_path), "crop": 896, "head": {"queries": 200}}}
    classes = ClassTable.of(Category(number, str(number), False) for number in range(150))
    with torch.device("meta"):
        network = build_network(load_recipe("video-640", changes), classes, pretrained=False)
    assert sum(parameter.numel() for parameter in network.parameters()) == approx(571e6, rel=0.02)


def test_deformable_attention_starts_by_looking_along_each_heads_direction():
    attention = DeformableAttention(width=4, heads=2, levels=1)
    attention.source_norm = attention.values = attention.output = torch.nn.Identity()
    ramp = torch.arange(11.0)[None, :, None].expand(1, 11, 2)
    # The middle query's points lie 1 to 4 cells to the right for one head, and to the left for the other.
    assert_close(attention(torch.randn(1, 11, 4), [(1, 11)], ramp, [(1, 11)])[0, 5], torch.tensor([7.5, 2.5]))


def test_the_rate_falls_with_depth_and_vectors_do_not_decay(parts):
    recipe = load_recipe(
        "video-base", tiny(parts) | {"schedule.layer_decay": 0.5, "schedule.learning_rate": 1.0}
    )
    network = build_network(recipe, ClassTable.of([Category(1, "sky", False)]), pretrained=True)
    groups = build_optimizer(network, recipe.schedule, ()).param_groups
    settings = {
        parameter: (group["lr"], group["weight_decay"]) for group in groups for parameter in group["params"]
    }
    vit = network.backbone.vit
    chosen = (
        vit.patch_embed.proj.weight,
        vit.blocks[0].mlp.fc1.weight,
        vit.blocks[3].gamma_1,
        network.classifier.weight,
    )
    assert [settings[parameter] for parameter in chosen] == [
        (1 / 32, 0.05),
        (1 / 16, 0.05),
        (1 / 2, 0),
        (1, 0.05),
    ]


def test_mask_losses_by_hand():
    found = losses.point_losses(torch.tensor([[0.8, 0.4]]).logit(), torch.tensor([[1.0, 0]]))
    assert found[:, 0].tolist() == approx([-(log(0.8) + log(0.6)) / 2, 1 - (2 * 0.8 + 1) / (1.2 + 1 + 1)])


def test_no_object_weighs_a_tenth():
    logits = torch.tensor([[0.8, 0.2], [0.4, 0.6], [0.5, 0.5]]).log()
    assert losses.query_class_loss(logits, torch.tensor([0, 1, -1])) == approx(
        -(log(0.8) + 0.1 * log(0.6)) / 1.1
    )


def test_the_matching_cost_equals_transformers():
    torch.manual_seed(0)
    probs, logits, truth = torch.rand(5, 3), 3 * torch.randn(5, 40), torch.randint(2, (3, 40)).float()
    masks = reference.pair_wise_sigmoid_cross_entropy_loss(logits, truth) + reference.pair_wise_dice_loss(
        logits, truth
    )
    assert_close(losses.matching_cost(probs, logits, truth), 5 * masks - 2 * probs)


def query_losses(semantic, mask_logits, method="supervised"):
    """One thing class and one stuff class. `semantic` and each query's logits are given by column."""
    classes = ClassTable.of([Category(1, "cat", True), Category(2, "sky", False)])
    recipe = load_recipe("video-base", {"method.name": method, "sampling.points": 64})
    family = ModelSpec(recipe.network, recipe.method, recipe.thresholds, classes).family
    objective = QueryObjective(SimpleNamespace(blueprint=family), recipe.sampling)
    semantic, none = torch.tensor(semantic).expand(4, -1), torch.zeros(0, dtype=torch.long)
    target = Targets(torch.zeros(0, 4), none, none.bool(), torch.full_like(semantic, IGNORE), semantic, True)
    masks = torch.tensor(mask_logits)[None, :, None].expand(-1, -1, 4, -1)
    queries = len(mask_logits)
    layer = QueryOutputs(
        torch.zeros(1, queries, 3), masks, torch.full((1, queries), 3.0), torch.zeros(1, queries, 1)
    )
    torch.manual_seed(0)
    terms = objective._layer_losses(layer, [objective._truth(target, target.semantic, target.instances)])
    return {name: float(value) for name, value in terms.items()}


@pytest.mark.parametrize("unsure", [IGNORE, 2])
def test_unsure_pixels_touch_neither_the_matching_nor_the_loss(unsure):
    # The first query is right where there are labels, and spills over the rest. The second is the reverse.
    terms = query_losses([1, unsure, unsure, unsure], [[20.0, 20, 20, 20], [-1.0, -20, -20, -20]])
    assert (terms["mask"], terms["dice"]) == approx((0, 0), abs=1e-5)


def test_an_image_with_no_label_costs_nothing():
    assert query_losses([IGNORE] * 4, [[1.0] * 4]) == {"mask": 0, "dice": 0, "class": 0}


def test_a_nan_reaches_the_loss_and_not_the_solver():
    assert np.isnan(query_losses([1] * 4, [[torch.nan] * 4])["mask"])


def test_a_query_on_void_is_suppressed_and_pseudo_labelled():
    terms = query_losses([1, 1, 2, 2], [[20.0, 20, -20, -20], [-20.0, -20, 20, 20]], "dual-decision")
    sure = 1 / (1 + np.exp(-3))
    assert terms["suppression"] == approx(-log(2 / 3))
    assert terms["objectness"] == approx(-(log(1 - sure) + log(sure)) / 2)


def test_scores_are_divided_by_their_sum_so_that_a_threshold_means_something():
    scores = torch.zeros(124, 1, 1)
    scores[:2, 0, 0] = torch.tensor([0.6, 0.2])
    assert class_probs(scores, with_void=False)[[0, 1, -1], 0, 0].tolist() == approx([0.75, 0.25, 0])
    assert class_probs(scores, with_void=True)[[0, 1, -1], 0, 0].tolist() == approx([0.6, 0.2, 0.2])


@pytest.mark.parametrize(("size", "starts"), [(512, [0]), (544, [0, 32]), (1216, [0, 340, 680, 704])])
def test_windows_end_at_the_border(size, starts):
    assert window_starts(size, 512, 341) == starts


def test_vit_adapter_learns_through_sliding_windows(tmp_path, shapes, parts):
    model = wildseg.train(shapes, tmp_path / "model", recipe="video-base", steps=350, changes=tiny(parts))
    fresh = write_shapes(tmp_path / "fresh", images=8, seed=1) / "panoptic.json"
    wildseg.segment(fresh, tmp_path / "run", model=model, format="vspw")
    ious = wildseg.evaluate(fresh, tmp_path / "run").semantic.class_iou
    assert min(ious["sky"], ious["ground"]) > 70 and ious["disc"] > 30


@pytest.mark.parametrize(("architecture", "method"), [("beit", "dual-decision"), ("swin", "supervised")])
def test_other_backbones_train_and_later_stages_continue(tmp_path, shapes, parts, architecture, method):
    changes = tiny(parts, architecture) | {
        "method.name": method,
        "sampling.colour_jitter": True,
        "validation.share": 0.1,
    }
    first = wildseg.train(
        shapes, tmp_path / "first", recipe="video-base", unknown="square", steps=2, changes=changes
    )
    changes |= {"start_from": str(first), "schedule.learning_rate": 0}
    second = wildseg.train(shapes, tmp_path / "second", recipe="video-base", steps=1, changes=changes)
    before, after = (load_network(open_model(model)) for model in (first, second))
    assert torch.equal(before.classifier.weight, after.classifier.weight[1:])  # square is the new row
    assert torch.equal(before.objectness.weight, after.objectness.weight)
    assert wildseg.load(second).segment(np.zeros((37, 201, 3), np.uint8), tta=True).ids.shape == (37, 201)


def save_checkpoint(folder, labels):
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[1, 2, 3, 4]
    )
    config = transformers.Mask2FormerConfig(
        backbone_config=backbone, feature_size=32, mask_feature_size=32, hidden_dim=32, num_attention_heads=2,
        num_queries=6, encoder_layers=1, decoder_layers=3, id2label=dict(enumerate(labels)), init_std=0.3,
    )  # fmt: skip
    model = transformers.Mask2FormerForUniversalSegmentation(config).eval()
    model.save_pretrained(folder)
    return model


def test_training_starts_from_a_transformers_checkpoint(tmp_path, shapes):
    theirs = save_checkpoint(tmp_path / "toy-semantic", ["car", "sky"])
    assert not open_model(tmp_path / "toy-semantic").spec.classes.things
    changes = {
        "network": {"backbone": str(tmp_path / "toy-semantic"), "size": {"short_side": 64}},
        "sampling": {"crop": 64, "points": 64},
        "schedule.learning_rate": 0,
    }
    model = wildseg.load(
        wildseg.train(shapes, tmp_path / "model", recipe="fine-tune", steps=1, changes=changes)
    )
    assert torch.equal(load_network(model.stored[0]).classifier.weight[3], theirs.class_predictor.weight[1])


@pytest.mark.parametrize("name", ["base", "224", "320", "640", "768", "beit", "swin"])
def test_video_recipes_see_images_at_their_crop(name):
    network = load_recipe(f"video-{name}", {}).network
    assert (
        network.crop
        == network.size.short_side
        == int({"base": 512, "beit": 640, "swin": 640}.get(name, name))
    )


def test_coco_and_ade20k_map_to_vspw(shared_data):
    listed = read_json(shared_data / "vspw/label_num_dic_final.json")
    assert {c.name: str(c.id) for c in vspw_classes().known} | {"others": "0"} == listed
    coco, ade = (open_dataset(shared_data / name, "train") for name in ("coco", "ade20k"))
    sources = [source for group in _table("vspw").values() for source in group]
    assert len(set(sources)) == len(sources) and set(sources) <= {*coco.classes.by_name, *ade.classes.by_name}
    by_value = {a.id: a.category.name for a in remapped_to_vspw(ade).samples[0].annotations}
    assert (by_value[1], by_value[9], by_value[12], by_value.get(48)) == ("wall", "window", "path", None)


def test_unmatched_classes_are_ignored_in_mixed_training(tmp_path, shapes, parts, monkeypatch):
    seen, real = set(), QueryObjective.forward

    def forward(objective, features, targets, views):
        seen.update(torch.cat([target.semantic.flatten() for target in targets]).tolist())
        return real(objective, features, targets, views)

    monkeypatch.setattr(QueryObjective, "forward", forward)
    model = wildseg.train(
        shapes, tmp_path, recipe="video-base", steps=2, changes=tiny(parts) | {"classes": "vspw"}
    )
    assert seen == {IGNORE, 15, 29} and len(open_model(model).spec.classes.known) == 124  # ground and sky
