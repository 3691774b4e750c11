"""Corrections lie beside the model's results, and never change them: discovery/corrections/."""

from wildseg.discovery.groups import DISCOVERY_FOLDER
from wildseg.discovery.reviewing.cells import Cells
from wildseg.discovery.reviewing.run import Run
from wildseg.results.journal import Journal
from wildseg.support.errors import WildsegError, reason
from wildseg.support.files import check_version, digest

FORMAT_VERSION = 1


class CorrectionsFile:
    """A line for each edit. Those of a picture that has since got other segments lie unused."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._folder = run.catalogue.checked(run.catalogue.folder / DISCOVERY_FOLDER / "corrections")

    def read(self) -> Cells:
        cells: Cells = {}
        try:
            for entry in Journal(self._folder) if self._folder.exists() else ():
                check_version(self._folder, entry["format_version"], FORMAT_VERSION)
                cells |= {cell: value for cell, value, seen in entry["cells"] if seen == self._seen(cell)}
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise WildsegError(f"{self._folder}: damaged ({reason(error)})") from error
        return cells

    def add(self, cells: Cells) -> None:
        listed = [(cell, value, self._seen(cell)) for cell, value in cells.items()]
        Journal(self._folder).add({"format_version": FORMAT_VERSION, "cells": listed})

    def _seen(self, cell: str) -> str | None:
        """A hash of the segments that the user saw."""
        kind, _, key = cell.partition("/")
        picture = self._run.pictures.get(key) if kind == "checked" else self._run.picture_of(key)
        if picture is None:
            return None
        return digest([(info["id"], info["bbox"]) for info in picture.entry["segments"]])
