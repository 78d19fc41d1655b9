"""The longest gap in a flow when its link fails, between two network namespaces. It needs root."""
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Bench, BenchError, Contender, Figures
from table import Row, Target

sys.path.append(str(Path(__file__).resolve().parents[2]))
from tests.failover.links import FAR, NEAR, Links, address, addresses
from tests.failover.nodes import Node, NodeError

PORT = 7000
RATE = 2000
STALL_TIMEOUT_MS = 250

Words = Callable[[Bench, int], list[object]]
Fault = Callable[[Links], object]


def udgram(options: str) -> Words:
    def words(bench: Bench, end: int) -> list[object]:
        role = f"bind=:{PORT}" if end == FAR else f"peer={address(FAR, 0)}:{PORT}"
        return [bench.build / "tests/failover/failover_node", "backend=udp",
                f"rails={addresses(end)}", f"rate={RATE}", role, *options.split()]
    return words


def kronosnet(bench: Bench, end: int) -> list[object]:
    return [bench.program("knet"), end + 1, RATE, *addresses(end).split(","),
            *addresses(1 - end).split(",")]


@contextmanager
def flow(bench: Bench, words: Words) -> Iterator[tuple[Links, Node, Node]]:
    try:
        with Links() as links, Node([*links.prefix(FAR), *words(bench, FAR)]) as receiver:
            receiver.ask()
            with Node([*links.prefix(NEAR), *words(bench, NEAR)]) as sender:
                sender.ask("start")
                sender.wait_for_paths(2)
                receiver.wait_for_more(RATE)
                yield links, sender, receiver
    except (NodeError, subprocess.CalledProcessError) as error:
        raise BenchError(str(error)) from error


def gap(name: str, words: Words, fault: Fault) -> Contender:
    def run(bench: Bench) -> Figures:
        with flow(bench, words) as (links, _, receiver):
            # The fault must not keep step with anyone's timers.
            time.sleep(time.monotonic() * 1000 % 0.5)
            receiver.ask("mark")
            fault(links)
            return {"longest_gap_ms": receiver.wait_for_more(RATE // 2)["longest_gap_ms"]}
    return Contender(name, run)


def no_move(name: str, options: str, loss_percent: int) -> Contender:
    def run(bench: Bench) -> Figures:
        with flow(bench, udgram(options)) as (links, sender, receiver):
            if loss_percent:
                links.drop(0, percent=loss_percent)
            before = sender.ask()["moves"] + receiver.ask()["moves"]
            time.sleep(bench.soak_seconds)
            return {"moves": sender.ask()["moves"] + receiver.ask()["moves"] - before,
                    "received": receiver.latest["received"]}
    return Contender(name, run, repeated=False)


def gap_rows() -> Iterator[Row]:
    plain_ms = 1.25 * STALL_TIMEOUT_MS + 30
    faults: list[tuple[str, Fault, float, float]] = [
        ("link down", lambda links: links.ip(FAR, "link set link0 down"), 20, 20),
        ("far port lost", lambda links: links.ip(FAR, "address flush dev link0"), 20, 20),
        ("silent drop", lambda links: links.drop(0, (FAR,)), 100, plain_ms),
        ("stalled queue", lambda links: links.shape(0, "8bit"), 100, plain_ms)]
    for name, fault, reliable_bound, plain_bound in faults:
        yield Row("failover", f"Gap, {name}, reliable, ms", "longest_gap_ms",
                  gap(f"reliable, {name}", udgram("reliable=1"), fault),
                  Target("≤", reliable_bound))
        yield Row("failover", f"Gap, {name}, plain, ms", "longest_gap_ms",
                  gap(f"plain, {name}", udgram(""), fault), Target("≤", plain_bound),
                  [gap(f"kronosnet, {name}", kronosnet, fault)])


def no_move_rows() -> Iterator[Row]:
    for kind, options in (("reliable", "reliable=1"), ("plain", "")):
        for cause, more, loss_percent in (("1% loss", "", 1), ("a busy peer", "busy_ms=300", 0)):
            name = f"Moves with {cause}, {kind}"
            yield Row("no-move", name, "moves", no_move(name, f"{options} {more}", loss_percent),
                      Target("≤", 0))
