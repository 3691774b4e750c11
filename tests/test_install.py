import os
import subprocess
import sys
import zipfile
from pathlib import Path

from toys import read_json
from videos import picture, write_video

ROOT = Path(__file__).parents[1]


def test_a_wheel_holds_every_file_and_segments_away_from_the_checkout(tmp_path, toy_model, shapes):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        sources = (path for path in (ROOT / "src/wildseg").rglob("*.*") if "__pycache__" not in path.parts)
        assert {path.relative_to(ROOT / "src").as_posix() for path in sources} <= set(wheel.namelist())
    clip = write_video(tmp_path / "clip.mp4", [picture()] * 3)
    script = "import wildseg.cli.app as app; print(app.__file__); app.main()"
    arguments = ["segment", shapes / "images/1.png", clip, "--model", toy_model, "--out", "out"]
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, capture_output=True, text=True,
    )  # fmt: skip
    assert result.returncode == 0 and result.stdout.startswith(str(tmp_path / "site")), result.stderr
    assert [len(read_json(tmp_path / f"out/{name}panoptic.json")["images"]) for name in ("", "clip/")] == [
        1,
        3,
    ]
