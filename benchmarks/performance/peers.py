"""Other ways from a photo's file to its segments. As a script, a minimal use of EoMT-S: peers.py PHOTO.

EoMT and Mask2Former have random weights, which take the network as long as trained ones.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from PIL import Image

Peer = Callable[[Path], object]


def eomt_small(engine: str = "float32") -> Peer:
    """As shipped; or with its network in "bfloat16", or on "openvino"."""
    config = transformers.EomtConfig(
        hidden_size=384, num_hidden_layers=12, num_attention_heads=6, image_size=640, patch_size=16,
        num_blocks=3, num_queries=200, num_labels=133,
    )  # fmt: skip
    model = transformers.EomtForUniversalSegmentation(config).eval()
    model.attn_mask_probs.zero_()  # as in its trained checkpoints, which skip the masked attention
    processor = transformers.EomtImageProcessor(size={"shortest_edge": 640, "longest_edge": 640}, do_pad=True)
    if engine == "openvino":
        return _panoptic(_compiled(model), processor)
    if engine == "bfloat16":
        model.bfloat16()
        return _panoptic(lambda pixel_values, **_: _in_float32(model(pixel_values.bfloat16())), processor)
    return _panoptic(model, processor)


def mask2former_tiny(**processing: object) -> Peer:
    swin = transformers.SwinConfig(out_features=["stage1", "stage2", "stage3", "stage4"])
    config = transformers.Mask2FormerConfig(backbone_config=swin, num_labels=133)
    model = transformers.Mask2FormerForUniversalSegmentation(config).eval()
    return _panoptic(model, transformers.Mask2FormerImageProcessor(**processing))


def detr_and_sam() -> Peer:
    """Objects only, with no stuff."""
    detr = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    sam = transformers.Sam2Model.from_pretrained("facebook/sam2.1-hiera-tiny").eval()
    for_detr = transformers.DetrImageProcessor()
    for_sam = transformers.Sam2Processor(transformers.Sam2ImageProcessor())

    @torch.inference_mode()
    def segment(path: Path) -> object:
        image = Image.open(path).convert("RGB")
        outputs = detr(**for_detr(images=image, return_tensors="pt"))
        boxes = for_detr.post_process_object_detection(outputs, 0.85, [image.size[::-1]])[0]["boxes"]
        if not len(boxes):
            return None
        inputs = for_sam(images=image, input_boxes=[boxes.tolist()], return_tensors="pt")
        masks = sam(**inputs, multimask_output=False).pred_masks
        return for_sam.post_process_masks(masks, inputs["original_sizes"])

    return segment


def _panoptic(model: Callable, processor: object) -> Peer:
    @torch.inference_mode()
    def segment(path: Path) -> object:
        image = Image.open(path).convert("RGB")
        outputs = model(**processor(images=image, return_tensors="pt"))
        return processor.post_process_panoptic_segmentation(outputs, target_sizes=[image.size[::-1]])

    return segment


def _in_float32(outputs: object) -> object:
    return _outputs(outputs.class_queries_logits.float(), outputs.masks_queries_logits.float())


def _outputs(classes: torch.Tensor, masks: torch.Tensor) -> object:
    from transformers.models.eomt.modeling_eomt import EomtForUniversalSegmentationOutput

    return EomtForUniversalSegmentationOutput(class_queries_logits=classes, masks_queries_logits=masks)


def _compiled(model: torch.nn.Module) -> Callable:
    from wildseg.runtime.cache import compiled_runners
    from wildseg.runtime.graph import Graph, Input, Weights

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, pixels: torch.Tensor) -> dict[str, torch.Tensor]:
            outputs = self.model(pixels)
            return {"classes": outputs.class_queries_logits, "masks": outputs.masks_queries_logits}

    inputs = {"pixels": Input(example=torch.zeros(1, 3, 640, 640).numpy())}
    graph = Graph("eomt", Weights(Logits), inputs, ("classes", "masks"), precision="bfloat16")  # as our trunk
    runner = compiled_runners([graph])["eomt"]
    return lambda pixel_values, **_: _outputs(
        *map(torch.from_numpy, runner({"pixels": pixel_values}).values())
    )


if __name__ == "__main__":
    eomt_small()(Path(sys.argv[1]))
