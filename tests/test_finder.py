"""The finder: what it is taught, and when."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy import ndimage
from toys import read_json

import wildseg
from wildseg import WildsegError
from wildseg.media.blank import is_blank
from wildseg.networks.quick.finder import peaks
from wildseg.networks.quick.finder_targets import FinderTargets, Kind
from wildseg.networks.targets import Targets

THING, STUFF, VOID = range(3)


def targets_of(semantic, instances, *, has_mask=(True,), labels_background=True):
    """The maps are at stride 2."""
    count = len(has_mask)
    labels = Targets(
        torch.zeros(count, 4),
        torch.zeros(count),
        torch.tensor(has_mask, dtype=torch.bool),
        torch.tensor(instances),
        torch.tensor(semantic),
        labels_background,
    )
    return FinderTargets.of(labels, labels.semantic == VOID, 2)


@pytest.fixture
def street():
    """One labelled object, and two patches of void that a sliver joins."""
    semantic = np.full((32, 64), STUFF)
    instances = np.full((32, 64), -1)
    semantic[4:16, 4:16], instances[4:16, 4:16] = THING, 0
    semantic[16:28, 24:36] = semantic[16:28, 44:56] = semantic[20:22, 24:56] = VOID
    semantic[0:4, 60:64] = VOID  # a speck
    return semantic, instances


def test_labelled_objects_and_regions_of_void_are_to_be_found(street):
    targets = targets_of(*street)
    assert targets.boxes_xyxy[1:].tolist() == [[8, 8, 32, 32], [48, 32, 72, 56], [88, 32, 112, 56]]
    assert targets.areas[1:].tolist() == [36, 36, 36]
    assert (targets.heat == 1).nonzero().tolist() == [[2, 2], [5, 7], [5, 12]]
    assert targets.kinds[[0, 4, 10], [0, 4, 14]].tolist() == [Kind.BACKGROUND, Kind.KNOWN, Kind.CLASSLESS]


def test_neither_a_bare_box_nor_an_unlabelled_background_gives_a_shape_to_learn(street):
    targets = targets_of(*street, has_mask=[False], labels_background=False)
    assert not targets.objects.any() and not targets.heat.any()


@given(st.integers(0, 2**32))
def test_every_object_is_hottest_on_itself_and_has_scipys_box(seed):
    instances = np.random.default_rng(seed).integers(-1, 3, (4, 4)).repeat(4, 0).repeat(4, 1)
    targets = targets_of(np.where(instances < 0, STUFF, THING), instances, has_mask=[True] * 3)
    for number, region in enumerate(ndimage.find_objects(instances + 1), 1):
        if region:
            rows, columns = region
            expected = [2 * columns.start, 2 * rows.start, 2 * columns.stop, 2 * rows.stop]
            assert targets.boxes_xyxy[number].tolist() == expected
            assert targets.heat[targets.owners == number].max() == 1


def test_a_faint_peak_is_sown_before_the_slope_of_a_hot_one():
    heat = torch.tensor([[4.0, 5, 3, -9, -2]])
    assert peaks(heat, 7).tolist() == [1, 4, 0, 2, 3, 0, 0]


def test_an_inherited_finder_stays_as_it_is_and_finds_nothing_familiar(tmp_path, shapes, recipe, toy_model):
    changes = {"start_from": str(toy_model), "validation.share": 0}
    model = wildseg.train(shapes, tmp_path, recipe=recipe, steps=2, changes=changes)
    before, after = (load_file(folder / "model.safetensors") for folder in (toy_model, model))
    for name, is_same in (("finder.seed.weight", True), ("locator.geometry.weight", False)):
        assert torch.equal(before[name], after[name]) == is_same
    shares = [read_json(f / "model.json")["thresholds"]["familiar_share"] for f in (toy_model, model)]
    assert shares[0] > shares[1] == 0


def test_a_recipe_with_a_scout_is_told_what_takes_its_place(tmp_path, shapes, recipe):
    with pytest.raises(WildsegError, match=r"network\.finder_width"):
        wildseg.train(shapes, tmp_path, recipe=recipe, changes={"network.scout_steps": 100})


@pytest.mark.parametrize("level", [0, 128, 250])
def test_a_blank_picture_has_no_segment_but_a_faint_object_is_looked_at(toy_model, level):
    photo = (level + np.random.default_rng(0).integers(0, 5, (480, 640, 3))).astype(np.uint8)
    assert wildseg.load(toy_model).segment(photo).segments == ()
    photo[100:112, 100:112] = abs(level - 12)
    assert not is_blank(photo)
