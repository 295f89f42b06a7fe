"""Counts single test cases in Meson's testlog.json, where each suite is one entry."""

import json
import sys
from collections import Counter
from pathlib import Path

LINES_SHOWN = 25  # Of a failed suite's own account, so that the end of a log says why.


def main() -> None:
    passed = failed = 0
    skipped: Counter[str] = Counter()
    for entry in Path(sys.argv[1]).read_text().splitlines():
        suite = json.loads(entry)
        lines = suite.get("stdout", "").splitlines()
        failures = [line for line in lines if line.startswith("not ok ")]
        successes = [line for line in lines if line.startswith("ok ")]
        skipped.update(line.partition(" # SKIP ")[2] for line in successes if " # SKIP " in line)
        passed += sum(" # SKIP " not in line for line in successes)
        if not failures and suite["result"] not in ("OK", "SKIP"):
            failures = [f"not ok: {suite['name']} ended with {suite['result']}"]
        failed += len(failures)
        if failures:
            print(*suite.get("stderr", "").strip().splitlines()[-LINES_SHOWN:], sep="\n")
        for failure in failures:
            print(failure)
    for reason, count in skipped.items():
        print(f"skipped {count}: {reason}")
    print(f"{passed} passed, {failed} failed, {sum(skipped.values())} skipped")


if __name__ == "__main__":
    main()
