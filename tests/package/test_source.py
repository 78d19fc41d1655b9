"""Rules about the source tree: who may include what, and that the manual matches the header."""
import graphlib
import re
import unittest
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEADER = (ROOT / "transport/include/udgram.h").read_text()
LIBRARY = ("transport", "poller", "watchdog")


def includes(*folders):
    """Yields (file, header): a path from the root for our headers, <name> for the system's."""
    for folder in folders:
        files = sorted((ROOT / folder).rglob("*.[ch]"))
        assert files, f"no source in {folder}"
        for file in files:
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.M):
                places = (file.parent / name, ROOT / name, ROOT / "transport/include" / name)
                found = [str(p.resolve().relative_to(ROOT)) for p in places if p.is_file()]
                yield str(file.relative_to(ROOT)), found[0] if found else f"<{name}>"


def part_of(path):
    return "/".join(Path(path).parent.parts[:2])


def prototypes(text):
    return {" ".join(found.split()) for found in re.findall(r"\w[^;#]*?\budg_\w+\([^;]*;", text)}


class Includes(unittest.TestCase):
    def assert_only(self, allowed, pairs):
        self.assertEqual([pair for pair in pairs if not re.match(allowed, pair[1])], [])

    def test_watchdog_has_no_clock_io_verbs_or_libev(self):
        self.assert_only(r"watchdog/|<(limits|stdbool|stddef|stdint|string|sys/param)\.h>",
                         includes("watchdog"))

    def test_poller_knows_nothing_of_queues_or_peers(self):
        self.assert_only(r"poller/|<(?!infiniband|rdma)", includes("poller"))

    def test_library_includes_no_tool_or_test(self):
        self.assert_only(r"transport/|poller/|watchdog/|<", includes("transport"))

    def test_only_the_verbs_device_sees_rdma_core(self):
        outside = [pair for pair in includes(*LIBRARY, "tools")
                   if not pair[0].startswith("transport/device/verbs/")]
        self.assert_only(r"(?!<infiniband/|<rdma/)", outside)

    def test_tools_use_the_public_header_only(self):
        self.assert_only(r"tools/|transport/include/udgram\.h|<", includes("tools"))

    def test_folders_form_no_cycle(self):
        uses = defaultdict(set)
        for file, header in includes(*LIBRARY):
            if not header.startswith("<") and part_of(file) != part_of(header):
                uses[part_of(file)].add(part_of(header))
        self.assertIn("transport/device", uses)
        graphlib.TopologicalSorter(uses).prepare()

    def test_files_form_no_cycle(self):
        """A source file and its header count as one."""
        uses = defaultdict(set)
        for file, header in includes(*LIBRARY, "tools"):
            if not header.startswith("<") and file[:-2] != header[:-2]:
                uses[file[:-2]].add(header[:-2])
        self.assertIn("transport/rail/recovery", uses["transport/rail/rail"])
        graphlib.TopologicalSorter(uses).prepare()

    def test_a_rail_knows_nothing_of_peers_messages_or_the_endpoint(self):
        self.assert_only(r"(?!transport/(peer|message|endpoint)/)", includes("transport/rail"))


class Manual(unittest.TestCase):
    def test_synopses_match_the_header(self):
        declared = prototypes("".join(re.findall(r"^UDG_API ([^;]*;)", HEADER, re.M)))
        documented = set()
        for page in (ROOT / "docs/man").glob("*.3"):
            synopsis = page.read_text().split(".SH SYNOPSIS")[1].split(".SH")[0]
            documented |= prototypes(re.sub(r"^\..*", "", synopsis, flags=re.M))
        self.assertEqual(documented, declared)

    def test_pages_name_only_what_the_header_has(self):
        known = set(re.findall(r"\b(?:udg|UDG)_\w+", HEADER))
        for page in (ROOT / "docs/man").glob("*.[37]"):
            named = set(re.findall(r"\b(?:udg|UDG)_\w+", page.read_text().split("\n", 1)[1]))
            self.assertEqual(named - known, set(), page.name)

    def test_header_and_build_agree_on_the_version(self):
        version = ".".join(re.findall(r"#define UDG_VERSION_[A-Z]+ (\d+)", HEADER))
        self.assertIn(f"project(udgram VERSION {version} ", (ROOT / "CMakeLists.txt").read_text())


if __name__ == "__main__":
    unittest.main()
