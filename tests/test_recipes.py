import pytest
import timm.optim
import torch

from wildseg import WildsegError
from wildseg.training.muon import Muon
from wildseg.training.optimizer import rate_factor
from wildseg.training.recipe import load_recipe, parse_change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("method.detla=0.5", "no key 'method.detla'; did you mean 'method.delta'"),
        ("method.name=eopsm", "did you mean 'eopsn'"),
        ("method.delta=1.5", "between 0 and 1"),
        ("method.delta=nan", "between 0 and 1"),
        ("schedule.batch_size=2.5", "type int"),
        ("sampling.flip=1", "type bool"),
        ("schedule.drops=0.5", "type list"),
        ("schedule=3", "must be a table"),
        ("schedule.minutes=0", "needs minutes above 0"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    with pytest.raises(WildsegError, match=message):
        load_recipe("quick", dict([parse_change(change)]))


def test_a_misspelt_recipe_offers_the_nearest():
    with pytest.raises(WildsegError, match="'paper-eopsn'"):
        load_recipe("paper-eopns", {})


def test_a_file_changes_quick(tmp_path):
    (tmp_path / "mine.toml").write_text("[method]\r\ndelta = 1\r\n", encoding="utf-8-sig")
    assert load_recipe(tmp_path / "mine.toml", {}) == load_recipe("quick", {"method.delta": 1.0})


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("dual-decision", {0: 4e-5, 1000: 0.04, 29_999: 0.04, 30_000: 4e-3, 39_999: 4e-3, 40_000: 4e-4}),
        ("void-ignorance", {29_999: 0.04, 44_999: 4e-4}),
        ("void-background", {29_999: 0.04, 44_999: 4e-4}),
        ("void-suppression", {29_999: 0.04, 44_999: 4e-4}),
        ("void-train", {29_999: 0.04, 44_999: 4e-4}),
        ("eopsn", {29_999: 0.04, 30_000: 4e-3, 40_000: 4e-4, 74_999: 4e-4}),
        ("supervised", {59_999: 0.02, 60_000: 2e-3, 80_000: 2e-4}),
    ],
)
def test_paper_recipes_have_the_papers_schedules(name, rates):
    recipe = load_recipe(f"paper-{name}", {})
    schedule = recipe.schedule
    found = {
        step: schedule.learning_rate * rate_factor(schedule, step, step / schedule.steps) for step in rates
    }
    assert found == pytest.approx(rates) and recipe.method.name == name


def test_an_empty_file_is_refused_and_a_name_in_capitals_is_recognised(tmp_path):
    (tmp_path / "empty.toml").touch()
    for source, message in ((tmp_path / "empty.toml", "is empty"), ("QUICK", "did you mean 'quick'")):
        with pytest.raises(WildsegError, match=message):
            load_recipe(source, {})


def test_muon_takes_timms_steps():
    torch.manual_seed(0)
    start, gradients = torch.randn(40, 8, 3, 3), torch.randn(3, 40, 8, 3, 3)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    group = {"lr": 0.1, "weight_decay": 0.05}
    optimizers = {
        ours: Muon([{"params": [ours], "is_hidden": True, **group}]),
        theirs: timm.optim.Muon(
            [theirs], **group, momentum=0.9, nesterov=True, ns_steps=4, adjust_lr_fn="match_rms_adamw"
        ),
    }
    for gradient in gradients:
        for weight, optimizer in optimizers.items():
            weight.grad = gradient.clone()
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()
