"""Runs benchmarks, and writes each suite that ran whole into `docs/performance.md`."""

import os
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

from services import S3
from table import TARGET

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs/performance.md"
HEADER = "| Measure | Backspool | Compared with | Ratio | Target |\n|---|--:|---|--:|---|\n"
SUITES = re.findall(r"<!-- (\w+) -->", PAGE.read_text())


def run(name: str) -> str:
    script = HERE / f"{name.partition('/')[0]}.py"
    command = [sys.executable, script] if script.exists() else [TARGET / "release/backspool-bench"]
    with S3() if name == "objects" else nullcontext() as server:
        env = os.environ | (server.env if server else {})
        arguments = [*map(str, command), name]
        printed = subprocess.run(arguments, env=env, stdout=subprocess.PIPE, text=True, check=True)
    return "".join(line for line in printed.stdout.splitlines(True) if line.startswith("|"))


for name in sys.argv[1:] or SUITES:
    if name.partition("/")[0] not in SUITES:
        sys.exit(f"The suites are: {', '.join(SUITES)}")
    print(rows := run(name), flush=True)
    before, mark, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
    if mark:
        PAGE.write_text(before + mark + HEADER + rows + re.sub(r"\A(\|.*\n)*", "", rest))
