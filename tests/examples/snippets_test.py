"""Every C snippet of a page compiles against the public header:  snippets_test.py CC INCLUDE PAGE"""

import re
import subprocess
import sys
from pathlib import Path

compiler, include, page = sys.argv[1:]
text = Path(page).read_text()
prelude = "".join(f"#include <{name}.h>\n" for name in ("errno", "stdio", "stdlib", "string", "udgram"))
snippets = list(re.finditer(r"^```c\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
assert snippets, f"{page} has no C snippet"

for snippet in snippets:
    line = text.count("\n", 0, snippet.start(1)) + 1
    subprocess.run([compiler, "-std=c11", "-Wall", "-Wpedantic", "-Wconversion", "-Werror",
                    "-fsyntax-only", "-I", include, "-x", "c", "-"],
                   input=f'{prelude}#line {line} "{page}"\n{snippet[1]}', text=True, check=True)

header = Path(include, "udgram.h").read_text()
unknown = set(re.findall(r"\b(?:udg|UDG)_\w+", text)) - set(re.findall(r"\w+", header))
assert not unknown, f"{page} names what the header does not have: {sorted(unknown)}"
