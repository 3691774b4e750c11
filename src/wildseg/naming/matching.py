"""How well a crop fits a text, by SigLIP. It is large, so it is fetched only when it is first used."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wildseg.media.crops import letterboxed
from wildseg.naming.vocabulary import softmax, word_embeddings
from wildseg.networks.frozen.graphs import TEXT_TOKENS, crop_encoder_graph, run_on_crops, text_encoder_graph
from wildseg.runtime.choice import open_runners
from wildseg.runtime.graph import Graph, Runner
from wildseg.support.errors import WildsegError
from wildseg.support.hub import CONFIG_FILE, WEIGHTS_FILE, fetch, pinned

if TYPE_CHECKING:
    from tokenizers import Tokenizer

SIGLIP = pinned("google/siglip-base-patch16-224")
LIKELY_MATCH = 0.5
_TOKENIZER_FILE = "tokenizer.json"
_PROMPT = "a photo of a {}"
_MAX_LETTERS = 200
_SAME_TEXT = 0.99  # a cosine
# Both are fitted by benchmarks/names/build.py.
_SHARPNESS = 117.0
_OTHER_LOGIT = -2.0


class TextMatcher:
    def __init__(self, device: str | None = None) -> None:
        self._device = device

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """(T, D), unit length."""
        encodings = self._tokenizer.encode_batch([_PROMPT.format(text.lower()) for text in texts])
        tokens = np.array([encoding.ids for encoding in encodings], np.int64)
        return np.concatenate([self._text_encoder({"tokens": row[None]})["embeddings"] for row in tokens])

    def embed_crops(self, crops: list[np.ndarray]) -> np.ndarray:
        """(N, D), unit length."""
        return embed_crops(self._crop_encoder, crops)

    def download(self) -> None:
        """And compile, so that later runs need no network and start quickly."""
        _ = self._tokenizer, self._text_encoder, self._crop_encoder

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        from tokenizers import Tokenizer

        folder = fetch(SIGLIP, (_TOKENIZER_FILE, CONFIG_FILE, WEIGHTS_FILE))
        tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER_FILE))
        tokenizer.enable_truncation(TEXT_TOKENS)
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id("</s>"), length=TEXT_TOKENS)
        return tokenizer

    @cached_property
    def _text_encoder(self) -> Runner:
        return _opened(text_encoder_graph(SIGLIP), "cpu")  # a few texts are not worth starting a GPU

    @cached_property
    def _crop_encoder(self) -> Runner:
        return _opened(crop_encoder_graph(SIGLIP), self._device)


def embed_crops(crop_encoder: Runner, crops: list[np.ndarray]) -> np.ndarray:
    return run_on_crops(crop_encoder, letterboxed(crops), "embeddings")


def match_probs(
    crops: np.ndarray, texts: np.ndarray, sharpness: float = _SHARPNESS, other_logit: float = _OTHER_LOGIT
) -> np.ndarray:
    """Embeddings (N, D) and (T, D) -> (N, T): that a crop shows this text, and no other nor something else.

    A blurred crop is somewhat like every text, so the everyday words stand in for "something else".
    """
    words = word_embeddings()
    others = sharpness * crops @ words[(words @ texts.T).max(axis=1) < _SAME_TEXT].T
    best = others.max(axis=1, keepdims=True)
    other = best + np.log(np.exp(others - best).sum(axis=1, keepdims=True)) + other_logit
    return softmax(np.hstack([sharpness * crops @ texts.T, other]))[:, :-1]


def checked_text(text: str) -> str:
    """With its white space made plain."""
    plain = " ".join(text.split()) if isinstance(text, str) else ""
    if not any(map(str.isalnum, plain)) or not plain.isprintable() or len(plain) > _MAX_LETTERS:
        shown = repr(text)[:40]
        raise WildsegError(f"{shown} describes nothing: give a few words, of up to {_MAX_LETTERS} letters")
    return plain


def _opened(graph: Graph, device: str | None) -> Runner:
    return open_runners([graph], device, may_compile=True)[graph.name]
