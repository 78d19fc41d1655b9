"""Today's JSON still has every key of the reports that a release saved, with the same type."""
import json
import os
import subprocess
import unittest
from pathlib import Path

SAVED = Path(__file__).parent / "reports"
TRAFFIC = "--local --backend udp --rate 200 -D 2 --stall-timeout 50ms --fault stall@100ms"
COMMANDS = {
    "bw": f"$UDPERF bw {TRAFFIC} --json",
    "lat": f"$UDPERF lat {TRAFFIC} --json",
    "drill": "$UDPERF drill stall --backend udp --json",
    "mesh": "$UDPERF mesh --local 2 --backend udp --rate 200 -D 1 --json",
    "doctor": "$UDPERF doctor --json",
    "fault": "$PRINT_SAMPLES report",
}
# These describe the machine, and so may be empty, or null where there is no limit.
MAY_BE_ABSENT = (".devices[]", ".findings[]", ".memlock_bytes")


def start(command):
    words = [os.path.expandvars(word) for word in command.split()]
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True)


def shape(value, path=""):
    """Yields (path, type) for everything in a document. Null says nothing about a type."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from shape(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from shape(item, f"{path}[]")
    if value is not None:
        yield path, type(value).__name__


def broken(saved, today):
    now = set(shape(today))
    paths = {path for path, _ in now}
    excused = tuple(path for path in MAY_BE_ABSENT if path not in paths)
    return sorted(item for item in set(shape(saved)) - now if not item[0].startswith(excused))


class Reports(unittest.TestCase):
    def test_saved_keys_and_types_remain(self):
        for name, process in [(name, start(command)) for name, command in COMMANDS.items()]:
            with self.subTest(name):
                today = json.loads(process.communicate()[0])
                self.assertEqual(broken(json.loads((SAVED / f"{name}.json").read_text()), today), [])

    def test_only_additions_pass(self):
        saved = {"sent": 1, "events": [{"step": "reset"}]}
        self.assertEqual(broken(saved, {"sent": 2, "new": 0, "events": [{"step": "poll"}]}), [])
        self.assertEqual(broken(saved, {"sent": "2", "events": [{}]}),
                         [(".events[].step", "str"), (".sent", "int")])


if __name__ == "__main__":
    unittest.main()
