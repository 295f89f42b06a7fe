"""Every entry point in cuda.h is hooked, or is listed as needing no hook; and so is every call that ends what
another began: `entry_points.py LIST LIBRARY INCLUDE`."""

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


def names_in(path):
    return set(re.sub("#.*", "", path.read_text()).split())


def is_ending(name):
    verbs = "Destroy|Unload|Close|Unregister|Deregister|Release|Free|Unmap|Unbind|Detach"
    return re.search(f"({verbs})", name) is not None and "FreeNode" not in name


def main():
    listed = names_in(Path(sys.argv[1]))
    harmless = names_in(Path(sys.argv[1]).with_name("harmless_pairs.txt"))
    exports = subprocess.check_output(["nm", "-D", "--defined-only", sys.argv[2]], text=True)
    hooked = set(re.findall(r" (cu\w+)", exports))
    has_hook = {base_name(symbol) for symbol in hooked}
    symbols = declared(sys.argv[3])
    # A name stands for all its variants, unless one of them has a hook.
    unknown = sorted(symbol for symbol in symbols - hooked - listed
                     if base_name(symbol) in has_hook or base_name(symbol) not in listed)
    checks = {"cuda.h is read": [] if "cuMemAlloc_v2" in symbols else ["cuMemAlloc_v2"],
              "every entry point is hooked, or listed as needing no hook": unknown,
              "none is both": sorted(hooked & listed),
              "whatever is made and destroyed is followed, or listed as harmless":
                  sorted({name for name in map(base_name, symbols) if is_ending(name)} - has_hook - harmless)}
    for number, (check, wrong) in enumerate(checks.items(), 1):
        print("not ok" if wrong else "ok", number, check, *wrong)
    print(f"1..{len(checks)}")


if __name__ == "__main__":
    main()
