"""EoMT as a graph. It takes a square, of which an ordinary photo leaves a quarter or a third black."""

import torch
from torch import Tensor
from torch.nn import functional

from wildseg.networks.checkpoint.modules import Pretrained
from wildseg.networks.inputs import padded

_BLOCK = 5  # one black patch stands for a square of this many a side


class EomtQueries(Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(name, "AutoModelForUniversalSegmentation")
        # As plain numbers, on which an export can branch. Between 0 and 1, the masking would be random.
        masking = self.model.attn_mask_probs.round().tolist()
        del self.model.attn_mask_probs
        self.model.attn_mask_probs = masking
        self._spares_padding = self.model.config.model_type == "eomt" and not any(masking)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """For an image that fits the square. It covers the share `extent_hw` of the masks."""
        config = self.model.config
        multiple = config.patch_size if self._spares_padding else config.image_size
        pixels = self.normalised(padded(image.permute(2, 0, 1), multiple).permute(1, 2, 0))
        if self._spares_padding:
            class_logits, mask_logits, tokens = self._without_padding(pixels)
        else:
            side = config.image_size
            outputs = self.model(pixels.reshape(1, 3, side, side))  # tells an export that the size is fixed
            class_logits = outputs.class_queries_logits
            mask_logits = outputs.masks_queries_logits
            tokens = outputs.last_hidden_state
        sides = zip(image.shape[:2], pixels.shape[2:], strict=True)
        return {
            "class_probs": class_logits[0].float().softmax(dim=1),
            "mask_logits": mask_logits[0],
            "embeddings": tokens[0, : config.num_queries],
            "extent_hw": torch.stack([self.std.new_full((), own) / whole for own, whole in sides]),
        }

    def _without_padding(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The model's own pass, but with few black patches, each of which draws the attention of many."""
        model = self.model
        config = model.config
        parts = model.embeddings
        project = parts.patch_embeddings.projection
        positions = parts.position_embeddings.weight.unflatten(0, model.grid_size)  # (G, G, D)
        patches = project(pixels)[0].permute(1, 2, 0)
        rows, columns = patches.shape[:2]
        patches = patches + positions[_up_to(rows, pixels)][:, _up_to(columns, pixels)]

        cells = _up_to(len(positions), pixels)
        is_black = (cells[:, None] >= rows) | (cells >= columns)
        counts = padded(is_black.float(), _BLOCK).unflatten(1, (-1, _BLOCK)).unflatten(0, (-1, _BLOCK))
        lasts = (cells[::_BLOCK] + _BLOCK - 1).clamp(max=len(cells) - 1)  # black if any of its block is
        black = project(self.normalised(pixels.new_zeros(config.patch_size, config.patch_size, 3))).flatten()
        stand_ins = (black + positions[lasts][:, lasts]).flatten(0, 1)
        weights = counts.sum(dim=(1, 3)).flatten().clamp(min=1e-20).log()

        prefix = torch.cat([parts.cls_token[0], parts.register_tokens[0]])
        tokens = torch.cat([prefix, patches.flatten(0, 1), stand_ins])[None]
        for number, layer in enumerate(model.layers):
            if number == config.num_hidden_layers - config.num_blocks:
                tokens = torch.cat([model.query.weight[None], tokens], dim=1)
            bias = functional.pad(weights, (tokens.shape[1] - len(weights), 0))
            tokens = layer(tokens, bias[None, None, None])
        tokens = model.layernorm(tokens)
        queries = tokens[:, : config.num_queries]
        grid = tokens[:, config.num_queries + len(prefix) : -len(weights)].unflatten(1, (rows, columns))
        features = model.upscale_block(grid.permute(0, 3, 1, 2))
        mask_logits = (model.mask_head(queries) @ features.flatten(2)).unflatten(2, features.shape[2:])
        return model.class_predictor(queries), mask_logits, tokens


def _up_to(count: int, beside: Tensor) -> Tensor:
    return torch.arange(count, device=beside.device)
