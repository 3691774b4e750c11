"""Read a data set in VIPSeg's layout: <split>.txt lists videos, each with a folder of frames and of masks."""

from functools import partial
from pathlib import Path

from wildseg.core.classes import Category, ClassTable
from wildseg.datasets.label_files import files_in
from wildseg.datasets.label_images import Legend
from wildseg.datasets.samples import Annotation, Dataset, Sample
from wildseg.datasets.splits import Splits
from wildseg.datasets.vspw import frame_samples, read_video_names
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import read_json

MASK_FOLDER = "panomasks"
_CLASS_FILE = "panoVIPSeg_categories.json"


def find_vipseg(root: Path) -> Splits:
    listings = files_in(root, ".txt") if (root / MASK_FOLDER).is_dir() else []
    return {listing.stem: partial(_read_vipseg, root, listing) for listing in listings}


def _read_vipseg(root: Path, listing: Path) -> Dataset:
    path = root / _CLASS_FILE
    try:
        categories = [Category.from_coco(entry, isthing=False) for entry in read_json(path)]
    except (KeyError, TypeError, ValueError) as error:
        raise WildsegError(f"{path}: each class needs an id, a name and isthing ({reason(error)})") from error
    annotations = tuple(Annotation(category, category.id + 1) for category in categories)  # 0 is void
    legend = Legend(frozenset(annotation.id for annotation in annotations))
    frames = root / ("imgs" if (root / "imgs").is_dir() else "images")  # as shipped, and at 720p
    samples: list[Sample] = []
    for video in read_video_names(listing):
        samples += frame_samples(
            video, frames / video, root / MASK_FOLDER / video, "tracks", annotations, legend
        )
    return Dataset(root, ClassTable.of(categories), tuple(samples))
