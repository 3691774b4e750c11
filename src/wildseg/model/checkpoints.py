"""The classes of a Mask2Former checkpoint in transformers' format."""

from typing import Any

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.tables import coco_things

_COCO_STUFF_MARK = "-merged"


def checkpoint_classes(config: dict[str, Any], name: str) -> ClassTable:
    """The format does not say which classes are things.

    A `things` list in config.json decides. Failing that, an instance checkpoint has only things, a panoptic
    one has those of COCO and Cityscapes, and any other has none.
    """
    labels = {int(key): str(label).strip() for key, label in config["id2label"].items()}
    hints = f"{name} {config.get('_name_or_path', '')}".lower()
    if "things" in config:
        things = set(config["things"])
    elif "instance" in hints or set(labels.values()) == coco_things():
        things = set(labels.values())
    elif "panoptic" in hints or any(label.endswith(_COCO_STUFF_MARK) for label in labels.values()):
        things = coco_things() | {"rider"}
    else:
        things = set()
    if len(set(labels.values())) < len(labels):
        raise ValueError("two labels have the same name")
    return ClassTable.of(Category(key, label, label in things) for key, label in labels.items())
