"""How a model of few classes tells other objects from its own."""

from dataclasses import replace

import numpy as np
from test_species import config
from words import said

from wildseg import Category
from wildseg.core.evidence import UNKNOWN_INDEX
from wildseg.model.exemplars import ExemplarClass, ExemplarConfig, Exemplars
from wildseg.model.species import recognised_kind
from wildseg.training.negatives import armed_with

RANDOM = np.random.default_rng(0)
FOOD, PIZZA, CAKE, BUS = np.eye(64)[:4]


def examples(look, count):
    rows = look + 0.12 * RANDOM.normal(size=(count, len(look)))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def exemplars(count, **looks):
    classes = tuple(map(ExemplarClass, looks))
    return Exemplars(ExemplarConfig("", classes), {name: examples(v, count) for name, v in looks.items()})


def test_negatives_veto_a_lookalike_and_a_class_is_not_its_own_negative_under_another_name():
    own, bank = exemplars(12, pie=FOOD + PIZZA), exemplars(20, pizza=FOOD + PIZZA, cake=FOOD + CAKE, bus=BUS)
    armed = armed_with(own, bank, spared=set())
    assert len(armed.embeddings["unknown"]) == 40

    def vetoed(model, look):
        claims = np.zeros(20, int), np.ones(20), examples(look, 20)
        return (model.reconsider([Category(1, "pie", True)], *claims)[0] == UNKNOWN_INDEX).sum()

    assert (vetoed(own, FOOD + CAKE), vetoed(armed, FOOD + CAKE), vetoed(armed, FOOD + PIZZA)) == (0, 20, 0)
    assert armed_with(own, bank, spared={"pie"}) is own


def test_examples_tell_the_species_of_a_class_of_any_name():
    breeds = np.concatenate([said(beagle=0.9), said(pug=0.8), said(collie=0.7, red_fox=0.2)])
    assert recognised_kind("Hund", breeds) == recognised_kind("dog", breeds)
    assert recognised_kind("Rex", breeds[:1]) == "beagle"
    assert recognised_kind("pizza", said(pizza=0.8, brown_bear=0.2)) is None


def test_an_animal_goes_to_another_own_class_only_if_it_clearly_is_one():
    probs = np.concatenate([said(beagle=0.9), said(beagle=0.6, Friesian=0.3), said(Arabian_camel=0.9)])
    assert config().corrected(["cow"] * 3, probs) == ["dog", "cow", "cow"]


def test_a_claim_needs_some_support_and_less_if_it_is_small():
    strict = replace(config(), classes=tuple(replace(c, least_prob=0.05) for c in config().classes))
    probs = np.concatenate([said(beagle=0.06), said(beagle=0.02), said(beagle=0.02)])
    claims = ["dog"] * 3, probs, np.array([9, 9, 0.2])
    assert strict.is_unsupported(*claims).tolist() == [False, True, False]
    assert not config().is_unsupported(*claims).any()
