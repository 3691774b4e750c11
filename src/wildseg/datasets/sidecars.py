"""Data sets with a label file for each photo, beside it or in a twin folder: YOLO, LabelMe and VOC."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from wildseg.datasets.drawings import Drawing
from wildseg.datasets.label_files import explained
from wildseg.datasets.photo_paths import PhotoFolder, folded, is_results_folder, path_parts
from wildseg.datasets.samples import Dataset
from wildseg.datasets.splits import Splits, split_of_folder
from wildseg.media.folders import find_files
from wildseg.media.images import IMAGE_SUFFIXES
from wildseg.support.errors import WildsegError

_TWIN_FOLDERS = frozenset({"images", "imgs", "jpegimages", "labels", "annotations"})


@dataclass(frozen=True)
class Sidecars:
    root: Path
    photos_of: dict[Path, list[Path]]  # by label file: the photos of its name, of which there should be one
    unlabelled: list[Path]

    @classmethod
    def paired(cls, root: Path, photos: Sequence[Path], label_files: Sequence[Path]) -> Sidecars:
        """By path, less the twin folders' names; failing that, by a name that no other file has."""
        by_path = defaultdict(list)
        by_stem = defaultdict(list)
        for photo in photos:
            by_path[_key(photo)].append(photo)
            by_stem[folded(photo.stem)].append(photo)
        stems = Counter(folded(path.stem) for path in label_files)
        photos_of = {
            path: by_path.get(_key(path)) or (by_stem[stem] if stems[stem := folded(path.stem)] == 1 else [])
            for path in label_files
        }
        labelled = {photo for found in photos_of.values() for photo in found}
        return cls(root, photos_of, [photo for photo in photos if photo not in labelled])

    def where(self, is_label_file: Callable[[Path], bool]) -> Sidecars:
        """Less the files that have no photo and are of some other kind."""
        return replace(self, photos_of={f: p for f, p in self.photos_of.items() if p or is_label_file(f)})

    def splits(self, read: Callable[[Sidecars], Dataset]) -> Splits:
        """A photo's split is the first folder on its path that is named like one."""
        parts: dict[str | None, Sidecars] = defaultdict(lambda: Sidecars(self.root, {}, []))
        for path, photos in self.photos_of.items():
            parts[self._split_of(photos[0] if photos else path)].photos_of[path] = photos
        for photo in self.unlabelled:
            parts[self._split_of(photo)].unlabelled.append(photo)
        rest = "other" if "train" in parts else "train" if len(parts) > 1 else ""
        return {name or rest: partial(read, part) for name, part in parts.items()}

    def drawings(self, parse: Callable[[Path], Drawing]) -> tuple[list[Drawing], list[Path]]:
        """And the photos that have none. `parse` gives the photo as the label file names it."""
        drawings = []
        folders: dict[Path, PhotoFolder] = {}
        for path, photos in self.photos_of.items():
            try:
                with explained(path):
                    drawing = parse(path)
                stated = drawing.photo.as_posix()
                folder = folders.setdefault(path.parent, PhotoFolder(path.parent))
                # The label file's own name comes first: renaming the pair leaves the stated name stale.
                found = photos or folder.matches(stated) or [folder.as_listed(stated)]
                drawings.append(replace(drawing, photo=_only(path, found, stated)))
            except WildsegError as error:
                drawings.append(Drawing(photos[0] if photos else path, path, fault=str(error)))
        drawn = {drawing.photo for drawing in drawings}
        return drawings, [photo for photo in self.unlabelled if photo not in drawn]

    def _split_of(self, path: Path) -> str | None:
        return next(filter(None, map(split_of_folder, path.parts[len(self.root.parts) : -1])), None)


def find_sidecars(root: Path, suffixes: Iterable[str]) -> dict[str, Sidecars]:
    """For each of these suffixes that some file has."""
    files = defaultdict(list)
    for path in find_files(root, IMAGE_SUFFIXES | set(suffixes), is_results_folder):
        files["" if path.suffix.lower() in IMAGE_SUFFIXES else path.suffix.lower()].append(path)
    photos = files.pop("", [])
    # Pictures outside such a folder are previews and plots.
    photos = [p for p in photos if "images" in map(folded, p.parts[len(root.parts) :])] or photos
    return {suffix: Sidecars.paired(root, photos, paths) for suffix, paths in files.items()}


def _key(path: Path) -> tuple[str, ...]:
    folders = (name for name in map(folded, path.parts[:-1]) if name not in _TWIN_FOLDERS)
    return (*folders, folded(path.stem))


def _only(label_file: Path, photos: list[Path], stated: str) -> Path:
    named = [photo for photo in photos if [folded(photo.name)] == path_parts(folded(stated))[-1:]]
    photos = named or photos
    if len(photos) > 1:
        raise WildsegError(f"{label_file}: could label {photos[0]} or {photos[1]}; rename one of them")
    return photos[0]
