"""Load pretrained parts from the Hub's cache, the Hub, or a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from wildseg.support.errors import WildsegError, reason
from wildseg.support.hub import CONFIG_FILE, WEIGHTS_FILE, fetch

_FILES = (CONFIG_FILE, WEIGHTS_FILE)
_UNMASKED = "wildseg-unmasked"


def load_timm(name: str, *, pretrained: bool = True, **options: Any) -> Any:
    import timm

    with _opened(name, _FILES if pretrained else _FILES[:1]) as folder:
        return timm.create_model(f"local-dir:{folder}", pretrained=pretrained, **options)


def load_timm_stages(name: str, stages: tuple[int, ...], *, pretrained: bool = True) -> Any:
    """A timm network cut after the last of `stages`; it returns their feature maps."""
    return load_timm(name, pretrained=pretrained, features_only=True, out_indices=stages)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load_transformers(class_name: str, name: str) -> Any:
    import transformers

    with quiet_transformers(), _opened(name) as folder:
        model, report = getattr(transformers, class_name).from_pretrained(
            folder, use_safetensors=True, local_files_only=True, output_loading_info=True
        )
    # transformers 5 added this norm to Swin backbones, and never uses it.
    if any("swin.layernorm." not in key for key in report["missing_keys"]):
        raise WildsegError(f"{name}: these are not the weights of a {class_name}")
    return model


def unmasked(model: Any) -> Any:
    """No image is padded here, and an exported mask would keep the runtime from fusing the attention."""
    from transformers import AttentionInterface

    AttentionInterface.register(_UNMASKED, _unmasked_attention)
    model.set_attn_implementation({"": _UNMASKED})  # not its backbone's
    return model


def _unmasked_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: Any, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    return functional.scaled_dot_product_attention(query, key, value, scale=scaling).transpose(1, 2), None


def frozen(module: nn.Module) -> Any:
    return module.eval().requires_grad_(False)


@contextmanager
def _opened(name: str, files: tuple[str, ...] = _FILES) -> Iterator[Path]:
    folder = fetch(name, files)
    try:
        yield folder
    except Exception as error:  # each library has its own errors for a damaged or foreign file
        raise WildsegError(f"{name}: cannot load the weights in {folder} ({reason(error)})") from error
