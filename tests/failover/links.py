"""Two network namespaces with two links between them, and the faults that a link can have."""
import itertools
import os
import subprocess
import time

NEAR, FAR = ENDS = 0, 1
LINKS = 0, 1
NETWORKS = "192.0.2", "198.51.100"

serials = itertools.count()


def run(command: str, text: str | None = None) -> str:
    return subprocess.run(command.split(), input=text, check=True, capture_output=True,
                          text=True).stdout


def address(end: int, link: int) -> str:
    return f"{NETWORKS[link]}.{end + 1}"


def addresses(end: int) -> str:
    return ",".join(address(end, link) for link in LINKS)


class Links:
    def __init__(self) -> None:
        serial = next(serials)
        self.names = [f"failover-{os.getpid()}-{serial}-{end}" for end in ENDS]

    def __enter__(self) -> "Links":
        try:
            for end in ENDS:
                run(f"ip netns add {self.names[end]}")
                self.ip(end, "link set lo up")
            for link in LINKS:
                self.plug_in(link)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in self.names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True, check=False)

    def prefix(self, end: int) -> list[str]:
        return ["ip", "netns", "exec", self.names[end]]

    def ip(self, end: int, words: str) -> str:
        return run(f"ip -n {self.names[end]} {words}")

    def plug_in(self, link: int) -> None:
        # If both ends have the same index, the kernel may sit on a change of carrier for a second.
        index = 10 + 2 * next(serials)
        self.ip(NEAR, f"link add link{link} index {index} type veth "
                      f"peer link{link} index {index + 1} netns {self.names[FAR]}")
        for end in ENDS:
            self.ip(end, f"address add {address(end, link)}/24 dev link{link}")
            self.ip(end, f"link set link{link} up")
        while not all("state UP" in self.ip(end, f"link show link{link}") for end in ENDS):
            time.sleep(0.01)

    def drop(self, link: int, ends: tuple[int, ...] = ENDS, percent: int = 100) -> None:
        """What arrives at these ends is lost, with no sign to its sender."""
        some = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        for end in ends:
            run(f"ip netns exec {self.names[end]} nft -f -", f"""
                table inet faults {{
                    chain input {{
                        type filter hook input priority 0
                        iifname link{link} {some} drop
                    }}
                }}""")

    def stop_dropping(self) -> None:
        for end in ENDS:
            run(f"ip netns exec {self.names[end]} nft flush ruleset")

    def shape(self, link: int, rate: str) -> None:
        """Packets from the near end wait their turn, however long that takes."""
        run(f"tc -n {self.names[NEAR]} qdisc replace dev link{link} root "
            f"tbf rate {rate} burst 10000 limit 100000000")
