"""Results as text on standard output."""

from collections import Counter
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table

from wildseg.support.progress import printable

if TYPE_CHECKING:
    from wildseg.datasets.checking import DataReport
    from wildseg.discovery.discover import Discovered
    from wildseg.discovery.find import Found
    from wildseg.metrics.report import Interval, Report, Score
    from wildseg.segmenting.summary import Summary
    from wildseg.training.recycling.ledger import Recycled

_LISTED_NAMES = 8
_LISTED_GROUPS = 15
_SEMANTIC_TITLES = {
    "miou": "mIoU",
    "weighted_iou": "weighted IoU",
    "pixel_accuracy": "accuracy",
    "vc8": "VC8",
    "vc16": "VC16",
    "vpq": "VPQ",
    "stq": "STQ",
}


def print_summary(summary: Summary) -> None:
    done = []
    if summary.images:
        done.append(_counted(summary.images, "image"))
    if summary.videos:
        done.append(f"{_counted(summary.videos, 'video')} of {_counted(summary.frames, 'frame')}")
    if not done:
        return
    failed = f" ({len(summary.faults)} failed)" if summary.faults else ""
    _print(f"Segmented {' and '.join(done)}{failed} into {summary.folder}")
    _print(f"  known objects:   {_commonest(summary.things)}")
    _print(f"  unknown objects: {summary.unknowns or 'none'}")
    if summary.guesses:
        _print(f"    probably:      {_commonest(summary.guesses)}")
    _print(f"  stuff:           {_commonest(summary.stuff)}")


def print_report(report: Report, *, per_class: bool) -> None:
    if report.classes or report.groups:
        _print_panoptic(report, per_class)
    if report.anomaly:
        table = _table("", "AP", "FPR95", "anomalies covered", "false unknowns an image")
        shares = (_number(report.anomaly.get(key)) for key in ("ap", "fpr95", "covered"))
        table.add_row(_counted(report.images, "image"), *shares, f"{report.anomaly['false_unknowns']:.2f}")
        _print(table)
    if report.semantic:
        if per_class:
            table = _table("class", "IoU")
            for name, iou in report.semantic.class_iou.items():
                table.add_row(printable(name), _number(iou))
            _print(table)
        totals = report.semantic.totals
        titles = {key: title for key, title in _SEMANTIC_TITLES.items() if key in totals or key == "miou"}
        table = _table("", *titles.values())
        table.add_row(_counted(report.images, "image"), *(_number(totals.get(key)) for key in titles))
        _print(table)


def _print_panoptic(report: Report, per_class: bool) -> None:
    if per_class:
        table = _table("class", "PQ", "SQ", "RQ", "TP", "FP", "FN")
        for name, score in report.classes.items():
            table.add_row(
                printable(name),
                *_qualities(score),
                *(map(str, (score.tp, score.fp, score.fn)) if score else ()),
            )
        _print(table)
    if report.hidden_classes:
        table = _table("hidden class", "found", "objects", "recall")
        for name, recall in report.hidden_classes.items():
            table.add_row(printable(name), str(recall.found), str(recall.objects), _number(recall.recall))
        _print(table)
    table = _table(
        _counted(report.images, "image"), "PQ", "SQ", "RQ", "PQ, 95%", "recall", "precision", "classes"
    )
    for name in dict.fromkeys(["all", "things", "stuff", *report.groups]):
        score = report.groups.get(name)
        rest = (
            (_range(score.pq_interval), _number(score.recall), _number(score.precision), str(score.classes))
            if score
            else ()
        )
        table.add_row(printable(name), *_qualities(score), *rest)
    _print(table)
    if report.difference:
        table = _table("against the baseline", "its PQ", "change", "95%", "significant")
        for name, change in report.difference.items():
            verdict = "yes" if change.significant else "no"
            table.add_row(
                printable(name),
                _number(change.baseline_pq),
                f"{change.pq:+.1f}",
                _range(change.pq_interval),
                verdict,
            )
        _print(table)


def print_rounds(outcome: Recycled) -> None:
    if not outcome.scores:  # only one of several processes has them
        return
    table = _table("round", "model", "model-labelled images", f"held-out {outcome.scores[0].metric}", "")
    for row in outcome.scores:
        table.add_row(
            str(row.round),
            row.model,
            f"{row.pseudo_labelled:,}",
            _number(row.score),
            "kept" if row.is_kept else "",
        )
    _print(table)
    _print(f"Saved {outcome.folder}")


def print_groups(found: Discovered) -> None:
    if not found.groups:
        _print("There are no unknown objects to group")
        return
    from wildseg.discovery.discover import group_title

    table = _table("group", "objects", "mean score", "most typical")
    for group, score, guess in zip(found.groups[:_LISTED_GROUPS], found.scores, found.guesses, strict=False):
        title = f"{group.id} {group_title(group, guess)}"
        table.add_row(
            printable(title), f"{len(group.objects):,}", f"{score:.2f}", printable(group.objects[0])
        )
    _print(table)
    objects = sum(len(group.objects) for group in found.groups)
    _print(f"{_counted(objects, 'unknown object')} in {_counted(len(found.groups), 'group')}: {found.json}")
    _print(f"Contact sheet: {found.sheet}")


def print_found(found: Found) -> None:
    from wildseg.discovery.find import SHOWN
    from wildseg.naming.matching import LIKELY_MATCH

    if not found:
        _print("No object matches")
        return
    table = _table("file", "segment", "score", "class", "guess")
    for match in found[:SHOWN]:
        place = match.file_name if match.time is None else f"{match.file_name} at {match.time:.1f} s"
        cells = (place, str(match.segment_id), f"{match.score:.2f}", match.name, match.guess or "")
        table.add_row(*map(printable, cells))
    _print(table)
    likely = sum(match.score >= LIKELY_MATCH for match in found)
    _print(f"{likely:,} likely, of {_counted(len(found), 'object')} that --json lists")
    _print(f"Contact sheet: {found.sheet}")


def print_data_report(report: DataReport) -> None:
    table = _table("class", "id", "kind", "images", "instances", "pixels", "share")
    for name, count in report.classes.items():
        kind = "thing" if count.isthing else "stuff"
        share = f"{count.pixels / max(report.pixels, 1):.2%}"
        table.add_row(
            printable(name),
            str(count.id),
            kind,
            f"{count.images:,}",
            f"{count.instances:,}",
            f"{count.pixels:,}",
            share,
        )
    _print(table)
    _print(
        f"{report.source}: {_counted(report.images, 'image')}; "
        f"labels: {_commonest(Counter(report.label_kinds))}"
    )
    _print(
        f"Of the pixels, {report.void_share:.1%} are void (unlabelled) and {report.ignored_share:.1%} ignored"
    )
    for note in report.notes:
        _print(note)
    if report.sheet:
        _print(f"Contact sheet: {report.sheet}")
    _print(f"{_counted(len(report.faults), 'fault')}{':' if report.faults else ''}")
    for fault in report.faults:
        _print(f"  {fault}")


def _print(content: str | Table) -> None:
    # No markup: a class named [bold] is text.
    Console(markup=False, highlight=False, emoji=False).print(
        printable(content) if isinstance(content, str) else content, soft_wrap=isinstance(content, str)
    )


def _table(first: str, *numbers: str) -> Table:
    return Table(
        Column(first, overflow="fold"), *(Column(n, justify="right") for n in numbers), box=box.SIMPLE_HEAD
    )


def _qualities(score: Score | None) -> list[str]:
    return [_number(value) for value in ((score.pq, score.sq, score.rq) if score else (None,) * 3)]


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}"


def _range(interval: Interval | None) -> str:
    return f"{interval[0]:.1f}..{interval[1]:.1f}" if interval else "n/a"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _commonest(counts: Counter[str]) -> str:
    listed = [f"{name} ({count:,})" for name, count in counts.most_common(_LISTED_NAMES)]
    others = [f"and {len(counts) - _LISTED_NAMES} more"] if len(counts) > _LISTED_NAMES else []
    return ", ".join(listed + others) or "none"
