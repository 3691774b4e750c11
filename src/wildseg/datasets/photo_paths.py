"""Find the photos that a label file lists, under the names that it gives them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wildseg.datasets.samples import Sample
from wildseg.datasets.splits import split_of_folder
from wildseg.media.folders import find_files
from wildseg.media.images import IMAGE_SUFFIXES
from wildseg.support.jobs import STATE_FOLDER

_TRIED_NAMES = 20
# Folders that start so hold labels, or wildseg's own pictures, under the photos' names.
_NOT_PHOTOS = (
    "mask", "panoptic", "panomasks", "pan_pred", "segmentation", "annotations", "labels",
    "overlay", "confidence", "unknown-score", "unknowns",
)  # fmt: skip


def path_parts(listed: str) -> list[str]:
    """Of a path that may have been written on any system."""
    return [part for part in listed.replace("\\", "/").split("/") if part not in ("", ".")]


def local_path(listed: str) -> Path:
    r"""Never \\host\share, which Windows would ask that host for."""
    return Path(re.sub(r"[\\/]+", "/", listed))


def folded(name: str) -> str:
    """Windows ignores letter case, and macOS takes accents apart."""
    return unicodedata.normalize("NFC", name).casefold()


def is_results_folder(folder: Path) -> bool:
    return (folder / STATE_FOLDER).is_dir()


class PhotoFolder:
    """It is searched only if a photo is not where its name says."""

    def __init__(self, path: Path, split: str | None = None, masks: Collection[Path] = ()) -> None:
        """`masks` are never taken for photos, nor are the images of splits other than `split`."""
        self.path = path
        self._split = split
        self._masks = masks

    def as_listed(self, name: str) -> Path:
        return self.path / local_path(name)

    def locate(self, name: str) -> tuple[Path, str | None]:
        """The photo, or where it should be; and a fault, if the name fits several."""
        found = self.matches(name)
        if len(found) > 1:
            return found[0], f"the photo {name!r} could be {found[0]} or {found[1]}; give its folder too"
        return (found[0] if found else self.as_listed(name)), None

    def matches(self, name: str) -> list[Path]:
        if (listed := self.as_listed(name)).is_file():
            return [listed]
        parts = tuple(map(folded, path_parts(name)))
        by_path, by_tail, by_stem = self._index
        # The name has the folders of another computer; or it lacks some; or its suffix is another.
        for start in range(len(parts)):
            if found := by_path.get(parts[start:]):
                return found
        return by_tail.get(parts) or by_stem.get(_stemmed(parts), [])

    @cached_property
    def _index(self) -> tuple[dict[tuple[str, ...], list[Path]], ...]:
        by_path, by_tail, by_stem = (defaultdict[tuple[str, ...], list[Path]](list) for _ in range(3))
        for photo in find_files(self.path, IMAGE_SUFFIXES, self._is_elsewhere):
            if photo not in self._masks:
                parts = tuple(map(folded, photo.parts[len(self.path.parts) :]))
                by_path[parts].append(photo)
                by_stem[_stemmed(parts)].append(photo)
                for start in range(1, len(parts)):
                    by_tail[parts[start:]].append(photo)
        return by_path, by_tail, by_stem

    def _is_elsewhere(self, folder: Path) -> bool:
        is_other_split = self._split is not None and split_of_folder(folder.name) not in (None, self._split)
        return is_other_split or folder.name.lower().startswith(_NOT_PHOTOS) or is_results_folder(folder)


def photo_folder(
    near: Sequence[PhotoFolder], far: Sequence[PhotoFolder], names: Sequence[str]
) -> PhotoFolder:
    """The first folder that has one of the first photos. The `far` ones are not searched."""
    tests: list[tuple[Sequence[PhotoFolder], Callable[[PhotoFolder, str], object]]] = [
        ([*near, *far], lambda folder, name: folder.as_listed(name).is_file()),
        (near, PhotoFolder.matches),
    ]
    for folders, has in tests:
        for folder in folders:
            if folder.path.is_dir() and any(has(folder, name) for name in names[:_TRIED_NAMES]):
                return folder
    return next((folder for folder in near if folder.path.is_dir()), near[0])


def one_for_each_photo(samples: Sequence[Sample]) -> tuple[Sample, ...]:
    """Entries for the same photo are one if they agree or only one has labels, and otherwise a fault."""
    kept: dict[object, Sample] = {}
    for place, sample in enumerate(samples):
        first = kept.setdefault(sample.image_path, sample)
        if first is sample:
            continue
        if sample.fault or not sample.image_path.is_file():  # scoring needs no photos, and pairs by id
            kept[place] = sample
        elif sample.file_name == first.file_name and not (first.annotations and sample.annotations):
            kept[sample.image_path] = first if first.annotations else sample
        elif _labels_of(sample) != _labels_of(first):
            fault = (
                f"{sample.label_path}: {sample.image_path} is listed twice, as {first.file_name!r} and "
                f"{sample.file_name!r}, with different labels. Remove one, or if they are different photos "
                "whose folders were lost, export again with distinct names"
            )
            kept[place] = replace(sample, fault=fault)
    return tuple(kept.values())


def _labels_of(sample: Sample) -> object:
    return sample.annotations, sample.label_format == "instances" or sample.label_path


def _stemmed(parts: tuple[str, ...]) -> tuple[str, ...]:
    """Less an image's suffix: any other is part of the name."""
    stem, dot, suffix = "".join(parts[-1:]).rpartition(".")
    return (*parts[:-1], stem) if dot + suffix in IMAGE_SUFFIXES else parts
