"""The docs' examples run, on drawn data. The toy model stands in for `coco`, and training takes one step."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from toys import save, write_shapes
from videos import write_video

import wildseg
from wildseg.cli.app import app
from wildseg.model import store
from wildseg.training.recipe import load_recipe, parse_change

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands
# Commands that name these need the real data sets, the Hub or a launcher. They are only parsed.
NOT_RUN = re.compile(
    r"torchrun|accelerate|vspw/|coco-boxes/|coco-3k|facebook/|k20|video-640|wildseg (find|teach \w+ --out)"
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def command_lines(block):
    return [line for line in block.splitlines() if re.search(r"(^|/|-m )wildseg \w", line)]


def arguments_of(line):
    return shlex.split(re.split(r"(?:^|/|-m )wildseg ", line)[-1], comments=True)


@pytest.fixture(scope="module")
def user_files(tmp_path_factory, toy_model):
    home = write_shapes(tmp_path_factory.mktemp("home"), images=8, seed=5)
    data = shutil.copytree(home, tmp_path_factory.mktemp("data") / "data")
    for name in ("coco", "data", "labelled"):
        shutil.copytree(data, home / name)
    for name in ("photos", "holiday", "frames", "footage", "more", "new-photos", "road/images"):
        shutil.copytree(data / "images", home / name)
    for folder in (home, home / "photos"):
        shutil.copy(home / "instances.json", folder / "labels.json")
    shutil.copy(home / "panoptic.json", home / "truth.json")
    shutil.rmtree(home / "footage")
    (write_shapes(tmp_path_factory.mktemp("footage"), images=8, seed=6) / "images").rename(home / "footage")
    photo = Image.open(home / "images/1.png")
    (home / "examples").mkdir()
    for name in ("street", "a", "b", "c", "examples/astronaut", "examples/rocket"):
        photo.save(home / f"{name}.jpg")
    for path in (home / "images").iterdir():
        save(home / "road/masks" / path.name, np.eye(96, 128))
    save(home / "bonnet.png", np.eye(96, 128) * 255)
    write_video(home / "drive.mp4", [np.asarray(photo)] * 3)
    for name in ("first", "second", "built-in/coco"):
        shutil.copytree(toy_model, home / name)
    return home


@pytest.fixture
def enter_home(user_files, tmp_path_factory, monkeypatch, recipe):
    def brief(function, **changes):
        tiny = {"minutes": None, "steps": 1} | changes
        return lambda *arguments, **options: function(*arguments, **options | tiny)

    monkeypatch.setattr(wildseg, "train", brief(wildseg.train, recipe=recipe))
    monkeypatch.setattr(wildseg, "recycle", brief(wildseg.recycle, recipes=recipe, rounds=1))
    monkeypatch.setattr(store, "_BUILT_IN", user_files / "built-in")
    monkeypatch.setattr("webbrowser.open", print)
    monkeypatch.setattr("waitress.server.BaseWSGIServer.run", lambda server: server.close())

    def enter():
        home = tmp_path_factory.mktemp("docs")
        for entry in user_files.iterdir():
            (home / entry.name).symlink_to(entry)
        monkeypatch.chdir(home)

    return enter


def call(arguments):
    """What an earlier example or the reader would have made is supplied."""
    if "--model" in arguments and not (model := Path(arguments[arguments.index("--model") + 1])).exists():
        shutil.copytree("first", model)
    if arguments[0] in ("evaluate", "discover") and not Path("results").exists():
        wildseg.segment("photos", "results")
    assert not app(arguments, standalone_mode=False), arguments


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "wildseg " in page.read_text()], ids=lambda p: p.stem
)
def test_the_examples_run(page, enter_home):
    for lines in filter(None, map(command_lines, blocks(page, "sh"))):
        enter_home()
        for line in lines:
            name, *rest = arguments = arguments_of(line)
            given = COMMANDS[name].make_context(name, rest).params
            if name == "train":
                load_recipe(given["recipe"], dict(map(parse_change, given["changes"] or ())))
            if not any(map(NOT_RUN.search, lines[: lines.index(line) + 1])):
                call(arguments)
    for block in blocks(page, "python"):
        enter_home()
        exec(block, {"wildseg": wildseg, "frame": "street.jpg", "seconds": 0.0})
    for block in blocks(page, "toml"):
        enter_home()
        Path("recipe.toml").write_text(block)
        assert load_recipe("recipe.toml", {}) != load_recipe("quick", {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                name,
                anchor,
            )


def test_the_reference_has_every_option_and_parameter():
    rows = (ROOT / "docs/reference.md").read_text().splitlines()
    for name, command in COMMANDS.items():
        row = next(row for row in rows if re.match(rf"\| \[`{name}\b", row))
        options = [
            {*each.opts, *each.secondary_opts} for each in command.params if each.opts[0].startswith("-")
        ]
        listed = re.findall(r"`(--[\w-]+)`", row)
        assert len(listed) == len(options) and all(names & set(listed) for names in options)
    functions = [getattr(wildseg, name) for name in ("load", *COMMANDS)]
    for function in (*functions, wildseg.Model.segment, wildseg.Model.stream, wildseg.Model.live):
        kept = [
            p.replace(annotation=p.empty)
            for p in inspect.signature(function).parameters.values()
            if p.name != "self"
        ]
        assert any(row.startswith(f"| `{function.__name__}{inspect.Signature(kept)}`") for row in rows), (
            function
        )
