"""Stand-ins for the networks that name things."""

import functools

import numpy as np

from wildseg.naming.vocabulary import outputs_by_word, word_embeddings


@functools.cache
def _outputs():
    from timm.data import ImageNetInfo

    return [text.split(",")[0] for text in ImageNetInfo("imagenet-21k").label_descriptions()]


def said(**shares):
    """(1, K): what an ImageNet-21k classifier might give."""
    probs = np.zeros((1, len(_outputs())), np.float32)
    for name, share in shares.items():
        probs[0, _outputs().index(name.replace("_", " "))] = share
    return probs


def embedded(*words):
    places = {word: place for place, word in enumerate(outputs_by_word())}
    return word_embeddings()[[places[word] for word in words]]


class ColourMatcher:
    """To it, a crop with a bright green middle is a frog, and any other a bucket."""

    def __init__(self, device=None):
        self.crops_seen = 0

    def embed_texts(self, texts):
        """Any text that is no everyday word is a piano."""
        return embedded(*(text if text in outputs_by_word() else "piano" for text in texts))

    def embed_crops(self, crops):
        self.crops_seen += len(crops)
        middles = (each[4:-4, 4:-4, 1].mean() for each in crops)
        return embedded(*("frog" if green > 170 else "bucket" for green in middles))
