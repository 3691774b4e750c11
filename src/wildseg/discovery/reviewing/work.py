"""The cells, kept on disk and shared among tabs. An edit states each cell's old value beside its new one.

So two tabs cannot overwrite each other, an edit can be sent twice, and its reverse undoes it.
"""

import secrets
import threading
from typing import Any

from wildseg.discovery.groups import Groups, GroupsWriter
from wildseg.discovery.reviewing.cells import Cells, Conflict, check_names, is_valid_change
from wildseg.discovery.reviewing.corrections import CorrectionsFile
from wildseg.discovery.reviewing.group_cells import cells_of, groups_in, guess_cells, is_group_cell
from wildseg.discovery.reviewing.run import Run
from wildseg.support.errors import WildsegError


class NotReady(WildsegError):
    def __init__(self) -> None:
        super().__init__("the unknown objects are still being grouped")


class Work:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._corrections_file = CorrectionsFile(run)
        self._groups_writer = GroupsWriter(run.catalogue)
        self._cells = self._corrections_file.read()  # never changed in place, so that a reader needs no lock
        self._groups: Groups | None = None
        self._start = secrets.token_hex(8)  # tells a page that the server has restarted
        self._changed: list[str] = []  # the cells of all edits so far
        self._lock = threading.Lock()

    @property
    def cells(self) -> Cells:
        if self._groups is None:
            raise NotReady
        return self._cells

    def add_groups(self, groups: Groups) -> None:
        with self._lock:
            self._note(cells_of(groups) | guess_cells(self._run.catalogue, groups.groups))
            self._groups = groups
            self._groups_writer.prepare(groups)

    def since(self, revision: str) -> dict[str, Any]:
        """The cells that have changed since an earlier answer's revision, or else all."""
        start, _, count = revision.partition("-")
        is_whole = start != self._start or not count.isdecimal()
        with self._lock:
            listed = self._cells if is_whole else self._changed[int(count) :]
            return {
                "revision": f"{self._start}-{len(self._changed)}",
                "isWhole": is_whole,
                "isGrouped": self._groups is not None,
                "cells": [(cell, self._cells[cell]) for cell in listed],
            }

    def apply(self, changes: Any) -> None:
        """From a list of [cell, old value, new value]. An edit counts only once it is on disk."""
        if not isinstance(changes, list) or not all(is_valid_change(self._run, each) for each in changes):
            raise WildsegError("it is not a valid edit of these results")
        with self._lock:
            if self._groups is None and any(is_group_cell(cell) for cell, _, _ in changes):
                raise NotReady
            changed = {cell: new for cell, _, new in changes if self._cells.get(cell) != new}
            if not changed:
                return
            if any(self._cells.get(cell) != old for cell, old, _ in changes):
                raise Conflict("it was changed in another tab")
            self._save(changed)

    def _save(self, changed: Cells) -> None:
        cells = self._cells | changed
        check_names(self._run, cells, changed)
        corrections = {cell: new for cell, new in changed.items() if not is_group_cell(cell)}
        earlier = self._groups
        groups = groups_in(cells, earlier) if earlier and corrections != changed else None
        if corrections:
            self._corrections_file.add(corrections)
        if earlier and groups:
            self._groups_writer.write(groups)
            self._groups = groups
            changed |= guess_cells(self._run.catalogue, set(groups.groups) - set(earlier.groups))
        self._note(changed)

    def _note(self, changed: Cells) -> None:
        self._cells = self._cells | changed
        self._changed += changed
