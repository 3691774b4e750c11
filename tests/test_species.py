"""The second opinion on animals. timm's list of ImageNet-21k's classes says which output is which."""

from types import SimpleNamespace

import numpy as np
import pytest
from words import said

from wildseg import Category, ClassTable, Objects
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.model.second_opinion import SecondOpinion
from wildseg.model.species import SpeciesClass, SpeciesConfig, kinds_named, recognised_kind


def config():
    examples = {"elephant": said(African_elephant=1), "dog": said(beagle=1), "cow": said(Friesian=1)}
    return SpeciesConfig(
        "", tuple(SpeciesClass(name, recognised_kind(name, probs)) for name, probs in examples.items())
    )


@pytest.mark.parametrize(
    ("name", "shares", "is_foreign"),
    [
        ("elephant", {"white_rhinoceros": 0.5, "black_rhinoceros": 0.3, "Indian_elephant": 0.05}, True),
        ("elephant", {"white_rhinoceros": 0.6, "Indian_elephant": 0.3}, False),
        ("cow", {"Arabian_camel": 0.9}, True),
        ("cow", {"Arabian_camel": 0.1}, False),  # too blurred to tell
        ("cow", {"ungulate": 0.9}, False),  # a wider word
        ("cow", {"beagle": 0.9}, False),  # a class of the model's
        ("dog", {"puppy": 0.5, "leash": 0.5}, False),
    ],
)
def test_only_a_clear_other_species_is_foreign(name, shares, is_foreign):
    assert config().is_foreign([name], said(**shares)).tolist() == [is_foreign]


def test_the_examples_tell_what_a_name_means():
    assert recognised_kind("Cat", said(Siamese_cat=0.8)) == "cat,true cat"
    assert recognised_kind("cat", said(cheetah=0.8)) == "big cat,cat"
    assert recognised_kind("mouse", said(computer_keyboard=0.9)) is None
    assert not kinds_named("pizza")


def test_only_large_animals_are_looked_at_again():
    classes = ClassTable.of([Category(1, "elephant", True), Category(2, "pizza", True)])
    windows = np.array([[0, 0, 0.5, 0.5], [0, 0, 0.1, 0.1], [0.5, 0.5, 1, 1], [0.5, 0, 1, 0.5]])
    objects = Objects(
        windows,
        np.ones((4, 2, 2), np.float32),
        np.array([0, 0, 1, UNKNOWN_INDEX]),
        np.ones(4),
        np.ones((4, 1)),
    )

    class Rhinos(SimpleNamespace):
        def __call__(self, values):
            self.shapes.append(values["crops"].shape)
            return {"probs": said(white_rhinoceros=1)}

    classifier = Rhinos(batch_size=1, shapes=[])
    photo = np.zeros((50, 50, 3), np.uint8)
    changed, _ = SecondOpinion(species=config()).reconsider(
        photo, objects, classes, {"classifier": classifier}
    )
    assert changed.class_indices.tolist() == [UNKNOWN_INDEX, 0, 1, UNKNOWN_INDEX]
    assert classifier.shapes == [(1, 224, 224, 3)]
