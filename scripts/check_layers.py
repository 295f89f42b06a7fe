"""Fails on an include that points up the layers of docs/development/architecture.md, and on assembly outside arch/."""

import re
import subprocess
import sys
from pathlib import Path

# A folder includes only itself and those before it.
LAYERS = ["arch", "base", "host", "pool", "report", "settings",
          "shim/system", "shim/driver", "shim/stacks", "shim/frameworks", "shim/sites", "shim/ledger", "shim/contexts",
          "shim/backing", "shim/heaps", "shim/guard", "shim/allocator", "shim/strays", "shim/findings",
          "shim/reporting", "shim/process", "shim/hooks", "shim/door"]
BESIDE_SHIM = "cli"
STANDS_ALONE = "shim/corral.h"
# The use of one of arch/'s macros is none, nor is the name of a symbol.
ASSEMBLY = re.compile(r'\b(asm|__asm__)\b\s*(volatile\s*)?\((?!"corral_define_|symbol\))|__builtin_ia32')


def layer_of(path: str) -> str:
    parts = path.split("/")
    return "/".join(parts[:2]) if parts[0] == "shim" else parts[0]


def allowed_for(layer: str) -> list[str]:
    if layer == BESIDE_SHIM:
        return [each for each in LAYERS if not each.startswith("shim/")] + [layer]
    return LAYERS[:LAYERS.index(layer) + 1] if layer in LAYERS else []


def faults_in(path: str) -> list[str]:
    layer = layer_of(path)
    if not allowed_for(layer):
        return [] if path == STANDS_ALONE else [f"{path}: is in no layer; add its folder to {sys.argv[0]}"]
    faults = []
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        if (found := re.match(r'\s*#\s*include\s*"(.*)"', line)) and layer_of(found[1]) not in allowed_for(layer):
            faults.append(f"{path}:{number}: {layer} may not include {found[1]}")
        if layer != "arch" and ASSEMBLY.search(line):
            faults.append(f"{path}:{number}: assembly belongs in arch/")
    return faults


def main() -> None:
    sources = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard", "*.cpp", "*.hpp", "*.h",
                                       ":!tests", ":!examples"], text=True).split()
    if faults := [fault for path in sources for fault in faults_in(path)]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
