"""A row of the benchmark, its verdict, and the Markdown that shows it."""
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from harness import Contender, Figures

Results = Mapping[str, Sequence[Figures]]

COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Target:
    comparison: str
    bound: float
    relative: bool = False  # the bound is on ours divided by the peer's
    within_spread: bool = False  # a tie counts: our best run against the peer's worst

    def holds(self, value: float) -> bool:
        return bool(COMPARISONS[self.comparison](value, self.bound))

    def __str__(self) -> str:
        return f"{self.comparison} {self.bound:g}{' ×' if self.relative else ''}"


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    key: str
    ours: Contender
    target: Target | None = None
    peers: Sequence[Contender] = ()  # the best of them is the one that counts

    def contenders(self) -> list[Contender]:
        return [self.ours, *self.peers]


@dataclass(frozen=True)
class Line:
    ours: str = ""
    peer: str = ""
    ratio: str = ""
    verdict: str = ""

    def passed(self) -> bool:
        return self.verdict not in ("MISSED", "FAILED")


def number(value: float) -> str:
    if abs(value) >= 1e6:
        return f"{value / 1e6:.3g} M"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def with_spread(values: Sequence[float]) -> str:
    spread = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return number(median(values)) + spread


def verdict(target: Target | None, ours: Sequence[float], theirs: Sequence[float]) -> str:
    if target is None:
        return ""
    if target.holds(median(ours) / (median(theirs) if target.relative else 1)):
        return "met"
    if target.within_spread and target.holds(max(ours) / min(theirs)):
        return "within the spread"
    return "MISSED"


def judge(row: Row, results: Results) -> Line:
    def values(contender: Contender) -> list[float]:
        return [run[row.key] for run in results[contender.name]]

    if not all(results.get(contender.name) for contender in row.contenders()):
        return Line(verdict="FAILED")
    ours = values(row.ours)
    if not row.peers:
        return Line(with_spread(ours), verdict=verdict(row.target, ours, []))
    best = max if row.target is None or row.target.comparison == "≥" else min
    peer = best(row.peers, key=lambda contender: median(values(contender)))
    theirs = values(peer)
    if min(theirs) <= 0:
        return Line(with_spread(ours), f"{peer.name}: no figure", verdict="FAILED")
    return Line(with_spread(ours), f"{peer.name}: {with_spread(theirs)}",
                f"{number(median(ours) / median(theirs))} ×", verdict(row.target, ours, theirs))


def markdown(judged: Iterable[tuple[str, Row, Line]]) -> str:
    cells = [["Device", "Row", "Work", "udgram", "Peer", "Ratio", "Target", "Verdict"], ["---"] * 8]
    cells += [[device, row.name, row.work, line.ours, line.peer, line.ratio,
               str(row.target or ""), line.verdict] for device, row, line in judged]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
