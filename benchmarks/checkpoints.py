"""Checkpoints in wildseg against the same ones in transformers.

python benchmarks/checkpoints.py train CAMVID_ROOT --out runs/checkpoints  # three small ones
python benchmarks/checkpoints.py agree CHECKPOINT PHOTO...
python benchmarks/checkpoints.py time CHECKPOINT PHOTO...  # or eomt-s, with random weights
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

import wildseg
from wildseg.datasets.labels import read_labels
from wildseg.datasets.layouts import open_dataset

THINGS = ("car", "pedestrian", "bicyclist")
EOMT_S = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6, "num_blocks": 3}


def eomt(labels: dict[str, Any]) -> tuple[Any, Any]:
    """EoMT-S on DINOv2-S at 224 pixels, of which the last three layers train."""
    config = transformers.EomtConfig(
        **EOMT_S,
        image_size=224,
        patch_size=14,
        num_queries=16,
        num_register_tokens=0,
        train_num_points=784,
        **labels,
    )
    model = transformers.EomtForUniversalSegmentation(config)
    model.attn_mask_probs.zero_()
    dino = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small")
    for own, theirs in zip(model.layers, dino.encoder.layer, strict=True):
        own.load_state_dict({k.replace("o_proj", "out_proj"): v for k, v in theirs.state_dict().items()})
    model.layernorm = dino.layernorm
    positions = dino.embeddings.interpolate_pos_encoding(torch.zeros(1, 257, 384), 224, 224)[0].detach()
    model.embeddings.position_embeddings.weight.data = positions[1:]
    model.embeddings.cls_token.data = dino.embeddings.cls_token.data + positions[0]
    model.embeddings.patch_embeddings.projection = dino.embeddings.patch_embeddings.projection
    model.embeddings.requires_grad_(False)
    model.layers[:-3].requires_grad_(False)
    size = {"shortest_edge": 224, "longest_edge": 224}
    return model, transformers.EomtImageProcessor(size=size, do_pad=True)


def mask2former(labels: dict[str, Any]) -> tuple[Any, Any]:
    swin = transformers.SwinConfig(
        embed_dim=16, depths=[1] * 4, num_heads=[1, 2, 4, 4], window_size=4, out_indices=[1, 2, 3, 4]
    )
    config = transformers.Mask2FormerConfig(
        backbone_config=swin, feature_size=32, mask_feature_size=32, hidden_dim=32, num_attention_heads=2,
        num_queries=16, encoder_layers=1, decoder_layers=2, dim_feedforward=64, encoder_feedforward_dim=64,
        train_num_points=784, **labels,
    )  # fmt: skip
    processor = transformers.Mask2FormerImageProcessor(size={"height": 128, "width": 128})
    return transformers.Mask2FormerForUniversalSegmentation(config), processor


def segformer(labels: dict[str, Any]) -> tuple[Any, Any]:
    config = transformers.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[16, 32, 40, 64], decoder_hidden_size=32, **labels
    )
    processor = transformers.SegformerImageProcessor(size={"height": 128, "width": 128})
    return transformers.SegformerForSemanticSegmentation(config), processor


def train(camvid: Path, out: Path, steps: int) -> None:
    dataset = open_dataset(camvid, "train")
    names = [category.name for category in dataset.classes.known]
    labels = {
        "id2label": dict(enumerate(names)),
        "things": [name for name in names if name.lower() in THINGS],
    }
    for name, build in {
        "eomt-panoptic": eomt,
        "mask2former-panoptic": mask2former,
        "segformer": segformer,
    }.items():
        torch.manual_seed(0)
        model, processor = build(labels)
        model.train(build is segformer)  # EoMT would mask its attention
        groups = [
            {"params": [weight], "lr": 1e-4 if key.startswith("layers.") else 1e-3}
            for key, weight in model.named_parameters()
        ]
        optimizer = torch.optim.AdamW(groups, fused=True)
        for index in np.random.default_rng(0).integers(len(dataset.samples), size=steps):
            sample = dataset.samples[index]
            pixels = processor(images=Image.open(sample.image_path), return_tensors="pt")["pixel_values"]
            classes = torch.from_numpy(read_labels(sample).scene.class_map(dataset.classes.known)).long() - 1
            height, width = classes.shape
            if build is eomt:
                classes = torch.nn.functional.pad(classes, (0, 0, 0, width - height), value=-1)
            classes = classes[2::4, 2::4]
            if build is segformer:
                loss = model(pixels, labels=classes.where(classes >= 0, 255)[None]).loss
            else:
                present = classes[classes >= 0].unique()
                masks = (classes == present[:, None, None]).float()
                loss = model(pixels, mask_labels=[masks], class_labels=[present]).loss
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        model.save_pretrained(out / name)
        processor.save_pretrained(out / name)


def in_transformers(checkpoint: str, *, is_semantic: bool) -> Callable[[Path], np.ndarray]:
    """From a photo's file to each pixel's class id, or -1."""
    is_segformer = transformers.AutoConfig.from_pretrained(checkpoint).model_type == "segformer"
    kind = "AutoModelForSemanticSegmentation" if is_segformer else "AutoModelForUniversalSegmentation"
    model = getattr(transformers, kind).from_pretrained(checkpoint)
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)

    @torch.inference_mode()
    def segment(path: Path) -> np.ndarray:
        image = Image.open(path).convert("RGB")
        outputs = model(**processor(images=image, return_tensors="pt"))
        sizes = [image.size[::-1]]
        if is_semantic:
            return processor.post_process_semantic_segmentation(outputs, target_sizes=sizes)[0].numpy()
        (result,) = processor.post_process_panoptic_segmentation(outputs, target_sizes=sizes)
        return class_ids(
            result["segmentation"].numpy(), {s["id"]: s["label_id"] for s in result["segments_info"]}
        )

    return segment


def class_ids(ids: np.ndarray, by_segment: dict[int, int]) -> np.ndarray:
    classes = np.full(ids.shape, -1)
    for segment, category in by_segment.items():
        classes[ids == segment] = category
    return classes


def both(checkpoint: str) -> tuple[wildseg.Model, Callable[[Path], np.ndarray]]:
    model = wildseg.load(checkpoint)
    is_semantic = model.stored[0].spec.network.architecture.endswith("semantic")
    return model, in_transformers(checkpoint, is_semantic=is_semantic)


def agree(checkpoint: str, photos: list[Path]) -> None:
    model, theirs = both(checkpoint)
    shares = []
    labelled = []
    class_counts = []
    for path in photos:
        scene = model.segment(path, known_only=True)
        expected = theirs(path)
        shares.append(
            (class_ids(scene.ids, {s.id: s.category_id for s in scene.segments}) == expected).mean()
        )
        labelled.append((expected >= 0).mean())
        class_counts.append(len(np.unique(expected[expected >= 0])))
    print(
        f"{checkpoint}: {np.mean(shares):.1%} of pixels agree, and {min(shares):.1%} in the worst photo; "
        f"transformers labels {np.mean(labelled):.0%}, with {np.mean(class_counts):.1f} classes a photo"
    )


def timed(checkpoint: str, photos: list[Path], *, with_unknowns: bool) -> None:
    """In processor time, so set OMP_NUM_THREADS=1. The first photo warms up."""
    model, theirs = both(checkpoint)
    ways = {"transformers": theirs, "known only": lambda path: model.segment(path, known_only=True)}
    if with_unknowns:
        ways["with unknown objects"] = model.segment
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for path in photos:
        for name, way in ways.items():
            began = time.process_time()
            way(path)
            seconds[name].append(time.process_time() - began)
    means = {name: statistics.mean(times[1:]) for name, times in seconds.items()}
    for name, mean in means.items():
        print(f"{name}: {mean:.2f} s a photo, {means['transformers'] / mean:.2f}x")


def random_eomt_s(folder: Path) -> str:
    """As the published COCO panoptic one. Its class head is scaled so that some queries are sure."""
    torch.manual_seed(0)
    model = transformers.EomtForUniversalSegmentation(transformers.EomtConfig(**EOMT_S, num_labels=133))
    model.attn_mask_probs.zero_()
    model.class_predictor.weight.data *= 5
    model.save_pretrained(folder)
    transformers.EomtImageProcessor(do_pad=True).save_pretrained(folder)
    return str(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("train", "agree", "time"))
    parser.add_argument("source")
    parser.add_argument("photos", type=Path, nargs="*")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--known-only", action="store_true")
    options = parser.parse_args()
    if options.action == "train":
        train(Path(options.source), options.out, options.steps)
    elif options.action == "agree":
        agree(options.source, options.photos)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            checkpoint = random_eomt_s(Path(scratch)) if options.source == "eomt-s" else options.source
            timed(checkpoint, options.photos, with_unknowns=not options.known_only)


if __name__ == "__main__":
    main()
