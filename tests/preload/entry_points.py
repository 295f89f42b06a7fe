"""Every entry point in cuda.h is hooked, or is listed as needing no hook: `entry_points.py LIST LIBRARY INCLUDE`."""

import re
import subprocess
import sys
from pathlib import Path


def base_name(symbol):
    return symbol.partition("_")[0]


def declared(include):
    """The driver's own build sees the older variants too."""
    symbols = set()
    for options in ([], ["-D__CUDA_API_VERSION_INTERNAL"], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"]):
        text = subprocess.check_output(["c++", "-E", "-P", "-xc++", *options, f"{include}/cuda.h"], text=True)
        symbols |= set(re.findall(r"CUresult\s+(cu\w+)\s*\(", text))
    return symbols


def main():
    listed = set(re.sub("#.*", "", Path(sys.argv[1]).read_text()).split())
    exports = subprocess.check_output(["nm", "-D", "--defined-only", sys.argv[2]], text=True)
    hooked = set(re.findall(r" (cu\w+)", exports))
    has_hook = {base_name(symbol) for symbol in hooked}
    symbols = declared(sys.argv[3])
    # A name stands for all its variants, unless one of them has a hook.
    unknown = sorted(symbol for symbol in symbols - hooked - listed
                     if base_name(symbol) in has_hook or base_name(symbol) not in listed)
    checks = {"cuda.h is read": [] if "cuMemAlloc_v2" in symbols else ["cuMemAlloc_v2"],
              "every entry point is hooked, or listed as needing no hook": unknown,
              "none is both": sorted(hooked & listed)}
    for number, (check, wrong) in enumerate(checks.items(), 1):
        print("not ok" if wrong else "ok", number, check, *wrong)
    print(f"1..{len(checks)}")


if __name__ == "__main__":
    main()
