"""Checkpoints in transformers' format. Their own processors say what is right."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from pytest import approx
from safetensors.torch import load_file, save_file
from toys import read_json, write_json

import wildseg
from wildseg import WildsegError
from wildseg.media.images import read_image
from wildseg.model.store import open_model
from wildseg.networks.checkpoint.eomt import EomtQueries

LABELS = {"id2label": dict(enumerate(["sky", "person", "road", "car"]))}


@pytest.fixture(autouse=True)
def toy_finder(monkeypatch, toy_model):
    import wildseg.model.export  # noqa: F401 (its default is bound on import)

    monkeypatch.setattr("wildseg.model.store.DEFAULT_MODEL", str(toy_model))


def eomt(*, masks_attention=False, **processing):
    config = transformers.EomtConfig(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=160, num_blocks=1,
        num_queries=4, **LABELS,
    )  # fmt: skip
    model = transformers.EomtForUniversalSegmentation(config)
    model.attn_mask_probs.fill_(masks_attention)
    # Random weights give noise; these give sure classes, and masks that follow the colours.
    model.embeddings.position_embeddings.weight.data *= 0.05
    model.class_predictor.weight.data *= 40
    model.mask_head.fc3.weight.data *= 40
    for layer in model.upscale_block.block:
        layer.conv1.weight.data[:] = layer.conv1.weight.data[..., :1, :1].clone()
        layer.conv2.weight.data[:] = 1 / 9
    size = {"shortest_edge": 160, "longest_edge": None if processing.get("do_split_image") else 160}
    return model, transformers.EomtImageProcessor(size=size, **processing)


def mask2former(size):
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[1, 2, 3, 4]
    )
    config = transformers.Mask2FormerConfig(
        backbone_config=backbone, feature_size=32, mask_feature_size=32, hidden_dim=32, num_attention_heads=2,
        num_queries=4, encoder_layers=1, decoder_layers=2, init_std=0.3, **LABELS,
    )  # fmt: skip
    model = transformers.Mask2FormerForUniversalSegmentation(config)
    return model, transformers.Mask2FormerImageProcessor(size=size)


def segformer():
    config = transformers.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8, **LABELS
    )
    model = transformers.SegformerForSemanticSegmentation(config)
    return model, transformers.SegformerImageProcessor(size={"height": 96, "width": 64}, image_std=[0.4] * 3)


KINDS = {
    "eomt-panoptic": lambda: eomt(do_pad=True),
    "masked-eomt-panoptic": lambda: eomt(masks_attention=True, do_pad=True),
    "eomt": lambda: eomt(do_split_image=True),
    "mask2former-panoptic": lambda: mask2former({"height": 96, "width": 96}),
    "mask2former": lambda: mask2former({"shortest_edge": 96, "longest_edge": 160}),
    "segformer": segformer,
}


def saved(kind, folder, seed=0):
    torch.manual_seed(seed)
    model, processor = KINDS[kind]()
    for part in (model, processor):
        part.save_pretrained(folder / kind)
    return model.eval(), processor


@pytest.fixture(scope="module")
def photo(shapes):
    return np.array(Image.open(shapes / "images/1.png").resize((384, 288), Image.Resampling.BILINEAR))


@torch.no_grad()
def their_classes(kind, model, processor, photo):
    outputs = model(**processor(images=photo, return_tensors="pt"))
    sizes = [photo.shape[:2]]
    if "panoptic" not in kind:
        return processor.post_process_semantic_segmentation(outputs, target_sizes=sizes)[0].numpy()
    (result,) = processor.post_process_panoptic_segmentation(outputs, target_sizes=sizes)
    classes = np.full(photo.shape[:2], -1)
    for segment in result["segments_info"]:
        classes[result["segmentation"] == segment["id"]] = segment["label_id"]
    return classes


def our_classes(scene):
    classes = np.full(scene.ids.shape, -1)
    for segment in scene.segments:
        classes[scene.ids == segment.id] = segment.category_id
    return classes


@pytest.mark.parametrize("kind", KINDS)
def test_known_classes_agree_with_transformers(tmp_path, kind, photo, float32):
    tries = (their_classes(kind, *saved(kind, tmp_path, seed), photo) for seed in range(30))
    expected = next(each for each in tries if np.bincount(each.ravel() + 1).max() < 0.9 * each.size)
    found = our_classes(wildseg.load(tmp_path / kind).segment(photo, known_only=True))
    assert (found == expected).mean() > 0.97


def test_with_no_padding_to_spare_eomt_is_exact(tmp_path):
    model, processor = saved("eomt-panoptic", tmp_path)
    image = torch.randint(256, (160, 160, 3), dtype=torch.uint8)
    with torch.no_grad():
        expected = model(**processor(images=image.numpy(), return_tensors="pt")).masks_queries_logits[0]
        found = EomtQueries(str(tmp_path / "eomt-panoptic"))(image)["mask_logits"]
    assert found.numpy() == approx(expected.numpy(), abs=1e-3)


def test_a_checkpoint_gains_unknown_objects_video_and_teaching(tmp_path, shapes):
    saved("segformer", tmp_path)
    photos = [read_image(shapes / f"images/{number}.png") for number in range(1, 13)]
    model = wildseg.load(tmp_path / "segformer")
    assert [category.name for category in model.classes] == ["sky", "person", "road", "car", "unknown"]
    shown = next(photo for photo in photos if model.segment(photo).unknowns)
    assert model.segment(shown, known_only=True).ids.all()  # the finder has left no holes
    first, *_, last = model.stream([shown] * 3)
    assert first.unknowns[0].id == last.unknowns[0].id
    box = model.segment(shown).unknowns[0].bbox
    taught = wildseg.teach("shape", [shown], tmp_path / "taught", model=model, boxes=[box])
    assert "shape" in [segment.name for segment in wildseg.load(taught).segment(shown).segments]


def test_an_export_needs_the_checkpoint_no_more(tmp_path, photo, float32, monkeypatch):
    saved("eomt-panoptic", tmp_path)
    stored = open_model(tmp_path / "eomt-panoptic")
    monkeypatch.setattr("wildseg.model.spec.ModelSpec.as_finder", lambda _: None)  # its export takes long
    photos = photo, photo[:, :100]
    expected = [wildseg.load(stored.folder).segment(each) for each in photos]
    folder = wildseg.export(tmp_path / "onnx", model=stored.folder)
    stored.folder.rename(tmp_path / "gone")
    for each, scene in zip(photos, expected, strict=True):
        assert (our_classes(wildseg.load(folder).segment(each)) == our_classes(scene)).mean() > 0.999


def test_swin_saved_by_transformers_4_loads(tmp_path, photo):
    saved("mask2former", tmp_path)
    path = tmp_path / "mask2former/model.safetensors"
    weights = load_file(path)
    older = {name: value.clone() for name, value in weights.items() if not name.rpartition(".")[0].endswith(
        ("swin.layernorm", "encoder.layernorm")
    )}  # fmt: skip
    assert len(older) == len(weights) - 2
    save_file(older, path)
    assert wildseg.load(path.parent).segment(photo).segments


def described(folder, labels, **config):
    content = {"model_type": "mask2former", "id2label": dict(enumerate(labels)), **config}
    return open_model(write_json(folder / "config.json", content).parent).spec.classes


def test_things_follow_the_checkpoints_own_data_set(tmp_path):
    cityscapes = ["road", *"abcde", "traffic light", *"fghij", "rider", *"klmnop"]
    classes = described(tmp_path / "city-panoptic", cityscapes)
    assert not classes["traffic light"].isthing and classes["rider"].isthing and len(classes.things) == 8
    assert described(tmp_path / "other-panoptic", ["traffic light", "road"])["traffic light"].isthing
    assert len(described(tmp_path / "ade", ["wall", *map(str, range(149))]).things) == 100
    assert len(described(tmp_path / "vistas", ["Bird", *map(str, range(64))]).things) == 37
    assert [c.name for c in described(tmp_path / "own", ["a", "b"], things=["b"]).things] == ["b"]


def test_repeated_and_reserved_names_gain_their_numbers(tmp_path):
    classes = described(tmp_path, ["screen", "screen ", "unknown"])
    assert [category.name for category in classes.known] == ["screen", "screen 1", "unknown 2"]


def test_a_checkpoint_on_the_hub_is_named_by_its_commit(tmp_path, monkeypatch, photo):
    repo, commit = tmp_path / "models--someone--toy", "a" * 40
    saved("segformer", repo / "snapshots")
    (repo / "snapshots/segformer").rename(repo / "snapshots" / commit)
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    taught = wildseg.teach("shape", [photo], tmp_path / "taught", model="someone/toy", boxes=[(0, 0, 90, 90)])
    assert read_json(taught / "model.json")["network"]["backbone"] == f"someone/toy@{commit}"


def test_other_checkpoints_and_faulty_ones_are_refused(tmp_path, parts):
    with pytest.raises(WildsegError, match="EoMT, Mask2Former or SegFormer"):
        wildseg.load(parts / "dino")
    with pytest.raises(WildsegError, match="labels or sizes are faulty"):
        described(tmp_path, [], id2label={"7": "sky"})
