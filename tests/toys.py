"""Drawn data and tiny networks for the tests. The files are written without wildseg's help."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np
from PIL import Image

CATEGORIES = [
    {"id": 1, "name": "square", "isthing": 1},
    {"id": 2, "name": "disc", "isthing": 1},
    {"id": 5, "name": "pentagon", "isthing": 1},
    {"id": 20, "name": "sky", "isthing": 0},
    {"id": 21, "name": "ground", "isthing": 0},
]
COLOURS = {1: (220, 40, 40), 2: (240, 220, 30), 5: (230, 130, 35), 20: (90, 150, 240), 21: (40, 110, 50)}
HEIGHT, WIDTH = 96, 128
# Discovers classes within a few steps.
EAGER_EOPSN = {"start": 0.1, "cluster_every": 3, "clusters": 2, "cluster_score": 0.0, "member_score": 0.0}


def run(*arguments, cwd=None, **environment):
    command = [sys.executable, "-m", "wildseg", *map(str, arguments)]
    env = os.environ | {"COLUMNS": "120"} | environment
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=600)


def torchrun(*arguments, cwd=None):
    """Two processes, which meet on a free port."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command = [sys.executable, *launcher, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=300)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def read_json(path):
    return json.loads(path.read_bytes())


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(array, np.uint8)).save(path)
    return path


def write_panoptic(folder, scenes, categories=CATEGORIES):
    """`scenes` has, for each image, an id map and {id: category id, or (category id, iscrowd)}."""
    images, annotations = [], []
    for number, (ids, classes) in enumerate(scenes, 1):
        ids = np.asarray(ids)
        save(folder / "panoptic" / f"{number}.png", np.stack([ids % 256, ids // 256 % 256, ids // 65536], -1))
        pairs = {key: value if isinstance(value, tuple) else (value, 0) for key, value in classes.items()}
        infos = [
            {"id": key, "category_id": category, "iscrowd": crowd, "area": int((ids == key).sum())}
            for key, (category, crowd) in pairs.items()
        ]
        images.append({"id": number, "file_name": f"{number}.png", "height": len(ids), "width": ids.shape[1]})
        annotations.append({"image_id": number, "file_name": f"{number}.png", "segments_info": infos})
    return write_json(
        folder / "panoptic.json", {"images": images, "annotations": annotations, "categories": categories}
    )


def write_shapes(folder, images, seed=0):
    random, scenes, outlines = np.random.default_rng(seed), [], []
    for number in range(1, images + 1):
        ids, classes = np.full((HEIGHT, WIDTH), 1, np.int32), {1: 20, 2: 21}
        ids[random.integers(30, 66) :] = 2
        for place, category in enumerate(random.choice([1, 2, 5], 2).tolist()):
            radius = int(random.integers(20, 26))
            centre = np.array([32 + 64 * place + random.integers(-6, 7), random.integers(26, 70)])
            corners = {1: 4, 2: 16, 5: 5}[category]
            angles = 2 * np.pi * (np.arange(corners) + 0.5) / corners
            points = (
                (centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)).round().astype(np.int32)
            )
            cv2.fillPoly(ids, [points], 3 + place)
            classes[3 + place] = category
            outlines.append({
                "id": len(outlines) + 1, "image_id": number, "category_id": category,
                "bbox": list(cv2.boundingRect(points)), "segmentation": [(points + 0.5).ravel().tolist()],
            })  # fmt: skip
        colours = np.array([(0, 0, 0), *(COLOURS[classes[key]] for key in sorted(classes))])
        save(folder / "images" / f"{number}.png", colours[ids] + random.integers(-10, 11, (HEIGHT, WIDTH, 3)))
        scenes.append((ids, classes))
    common = {"images": read_json(write_panoptic(folder, scenes))["images"], "categories": CATEGORIES[:3]}
    write_json(folder / "instances.json", common | {"annotations": outlines})
    write_json(folder / "boxes.json", common | {"annotations": [o | {"segmentation": []} for o in outlines]})
    return folder


def save_parts(folder):
    import timm
    import torch
    import transformers

    torch.manual_seed(0)
    dino = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=3, num_attention_heads=2, image_size=56
    )
    transformers.Dinov2Model(dino).save_pretrained(folder / "dino")
    timm.models.save_for_hf(timm.create_model("test_resnet"), folder / "resnet", safe_serialization=True)
    beit = {"embed_dim": 32, "depth": 4, "num_heads": 2}
    swin = {"embed_dim": 8, "depths": (1, 1, 1, 1), "num_heads": (1, 1, 1, 1)}
    for name, arguments in (("beitv2_base_patch16_224", beit), ("swin_tiny_patch4_window7_224", swin)):
        model = timm.create_model(name, **arguments)
        timm.models.save_for_hf(model, folder / name[:4], model_args=arguments, safe_serialization=True)
    return folder


def build_network(recipe, classes, pretrained=True):
    from wildseg.model.spec import ModelSpec

    return ModelSpec(recipe.network, recipe.method, recipe.thresholds, classes).family.build(
        pretrained=pretrained
    )


def write_recipe(parts):
    path = parts / "tiny.toml"
    path.write_text(f"""
start_from = false
species_classifier = false
[network]
backbone = {json.dumps(str(parts / "dino"))}
detail = {json.dumps(str(parts / "resnet"))}
size = {{ pixels = {HEIGHT * WIDTH} }}
proposals = 50
finder_width = 64
[method]
min_component_side = 8
[schedule]
batch_size = 2
warmup_steps = 5
[sampling]
proposals = 40
rois = 24
masks = 3
[validation]
rounds = 2
[thresholds]
objectness = 0.25
""")
    return path
