import os
import shutil
from pathlib import Path

import pytest
import toys
from hypothesis import settings

os.environ["WILDSEG_ENGINE"] = "torch"  # compiling each toy model would take longer than running it
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ["OMP_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("WILDSEG_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real sample data is not beside this checkout; set WILDSEG_TEST_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def graph_cache(tmp_path_factory):
    os.environ["WILDSEG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def float32(monkeypatch):
    """In both runtimes, whatever the processor has."""
    monkeypatch.setattr("wildseg.runtime.devices.has_bfloat16", lambda device: False)
    monkeypatch.setattr("wildseg.runtime.compiled.has_bfloat16", lambda: False)


@pytest.fixture(scope="session")
def onnxruntime():
    return pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs chromium or google-chrome")
    with sync_playwright() as playwright:
        # It can reach this machine only.
        yield playwright.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """Tiny random stand-ins for the pretrained parts, so that training needs no network."""
    return toys.save_parts(tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="session")
def recipe(parts):
    return toys.write_recipe(parts)


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """panoptic.json, instances.json and boxes.json for the same drawn images."""
    return toys.write_shapes(tmp_path_factory.mktemp("shapes"), images=40)


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory, shapes, recipe):
    """Knows squares and discs, but not pentagons."""
    import wildseg

    out = tmp_path_factory.mktemp("toy") / "model"
    return wildseg.train(shapes / "panoptic.json", out, recipe=recipe, unknown="pentagon", steps=120)
