"""The programs that udperf is measured against, and how to read each one's result."""
import json
import os
import re
from pathlib import Path

import callgrind
from harness import Bench, BenchError, Command, Contender, Figures, free_port, run_pair

PROFILED_SENDS = {"short": 4096, "long": 4096 + 32768}


def find(pattern: str, output: str) -> list[float]:
    found = re.search(pattern, output, re.MULTILINE)
    if not found:
        raise BenchError(f"no match for {pattern} in:\n{output}")
    return [float(group) for group in found.groups()]


def column(number: int, start: str, output: str) -> float:
    """From the line of a table that begins with `start`. Columns count from 1."""
    return find(rf"^\s*{start}(?:\s+\S+){{{number - 2}}}\s+([\d.]+)", output)[0]


def whole_seconds(bench: Bench) -> int:
    return max(1, round(bench.seconds))


def raw_socket(mode: str, packet_bytes: int) -> Contender:
    def run(bench: Bench) -> Figures:
        port = free_port()
        program, options = bench.program("raw_udp"), [mode, port, packet_bytes, bench.seconds]
        output, _ = run_pair([program, "receive", *options], [program, "send", *options], port,
                             "udp")
        return dict(json.loads(output))
    loop = "raw GSO/GRO loop" if mode == "gso" else "plain send() loop"
    return Contender(f"{loop}, {packet_bytes} B", run)


def sockperf(bench: Bench, *options: object) -> tuple[str, str]:
    port = free_port()
    common = ["-i", bench.address, "-p", port, "--nonblocked", "--buffer-size", 4 << 20]
    return run_pair(["sockperf", "sr", *common],
                    ["sockperf", *options, *common, "-m", 64, "-t", whole_seconds(bench)],
                    port, "udp", interrupt_server=True)


def sockperf_rate(bench: Bench) -> Figures:
    server, client = sockperf(bench, "tp", "--dontwarmup")
    [received] = find(r"Total (\d+) messages received", server)
    [seconds] = find(r"messages sent in ([\d.]+) sec", client)
    return {"msgs_per_s": received / seconds}


def sockperf_latency(bench: Bench) -> Figures:
    _, client = sockperf(bench, "pp")
    return {"p50": find(r"percentile 50\.000 = +([\d.]+)", client)[0]}


def iperf3_stream(bench: Bench) -> Figures:
    port = free_port()
    _, client = run_pair(["iperf3", "-s", "-1", "-B", bench.address, "-p", port],
                         ["iperf3", "-c", bench.address, "-p", port, "-t", whole_seconds(bench),
                          "-J"], port)
    return {"gbits_per_s": json.loads(client)["end"]["sum_received"]["bits_per_second"] / 1e9}


def fi_pingpong(provider: str) -> Contender:
    def run(bench: Bench) -> Figures:
        port = free_port()
        # Unless told otherwise, the udp provider takes the first interface that is not loopback.
        options = ["-d", "lo", "-I", 1000] if provider == "udp" else ["-I", 100]
        command = ["fi_pingpong", "-p", f"{provider};ofi_rxd", "-e", "rdm", "-S", 65536, *options]
        _, client = run_pair([*command, "-B", port], [*command, "-P", port, bench.address], port)
        return {"mean": column(7, "64k", client)}
    return Contender(f"fi_pingpong {provider};ofi_rxd", run)


def gid_index(bench: Bench) -> int:
    """The RoCEv2 GID of the bench's address, or the port GID on InfiniBand."""
    port = Path(os.environ.get("SYSFS_PATH", "/sys"), "class/infiniband", bench.device, "ports/1")
    octets = "".join(f"{int(part):02x}" for part in bench.address.split("."))
    for gid in (port / "gids").iterdir():
        if (gid.read_text().strip().replace(":", "").endswith("ffff" + octets)
                and "v2" in (port / "gid_attrs/types" / gid.name).read_text()):
            return int(gid.name)
    return 0


def perftest(bench: Bench, program: str, port: int, *options: object) -> Command:
    return [program, "-c", "UD", "-d", bench.device, "-x", gid_index(bench), "-F", "-p", port,
            *options]


def ib_send_bw(size: int, options: str = "") -> Contender:
    def run(bench: Bench) -> Figures:
        port = free_port()
        command = perftest(bench, "ib_send_bw", port, "-s", size, "-D", whole_seconds(bench),
                           "-f", 0, *options.split())
        server, _ = run_pair(command, [*command, bench.address], port)
        return {"msgs_per_s": column(5, str(size), server) * 1e6}
    return Contender(f"ib_send_bw -s {size} {options}".strip(), run)


def ib_send_bw_profile(options: str = "") -> Contender:
    def run(bench: Bench) -> Figures:
        name = "ib_send_bw" + options.replace(" ", "")
        for length, sends in PROFILED_SENDS.items():
            port = free_port()
            command = perftest(bench, "ib_send_bw", port, "-s", 64, "-n", sends, "-r", 4096,
                               *options.split())
            profile = bench.output / f"{name}.{length}"
            run_pair(command, callgrind.under_callgrind([*command, bench.address], profile), port)
        return callgrind.for_each_send(bench.output / f"{name}.short", profile,
                                       PROFILED_SENDS["long"] - PROFILED_SENDS["short"])
    return Contender(f"ib_send_bw {options}".strip() + " under callgrind", run, repeated=False)


def ib_send_lat(bench: Bench) -> Figures:
    port = free_port()
    command = perftest(bench, "ib_send_lat", port, "-s", 64, "-n", 10000)
    _, client = run_pair(command, [*command, bench.address], port)
    return {"p50": column(5, "64", client)}


def ucx_am_bw(layout: str) -> Contender:
    def run(bench: Bench) -> Figures:
        port = free_port()
        command = ["env", "UCX_UD_VERBS_ETH_DGID_CHECK=n", f"UCX_IB_GID_INDEX={gid_index(bench)}",
                   "ucx_perftest", "-p", port]
        # This transport is reliable, so the sender's rate is the receiver's.
        _, client = run_pair(command, [
            *command, bench.address, "-t", "am_bw", "-x", "ud_verbs", "-d", f"{bench.device}:1",
            "-s", 64, "-D", layout, "-n", 30000, "-w", 1000, "-f"], port)
        return {"msgs_per_s": column(8, "30000", client)}
    return Contender(f"UCX ud_verbs am_bw -D {layout}", run)


SOCKPERF_TP = Contender("sockperf tp", sockperf_rate)
SOCKPERF_PP = Contender("sockperf pp --nonblocked", sockperf_latency)
IPERF3 = Contender("iperf3, one TCP stream", iperf3_stream)
IB_SEND_LAT = Contender("ib_send_lat", ib_send_lat)
