"""Writes a library that stands before a driver as WSL 2's libcuda.so.1 does: `driver_loader.py DRIVER OUTPUT`.

It has the driver's exports, finds each with dlopen and dlsym as it is loaded, and jumps there.
"""

import subprocess
import sys
from pathlib import Path


def main() -> None:
    driver, output = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    names = subprocess.check_output(["nm", "-D", "--defined-only", "--format=just-symbols", driver], text=True).split()
    jumps = "".join(f'asm(".text; .globl {name}; .type {name}, @function; {name}: " JUMP("behind + {8 * index}"));\n'
                    for index, name in enumerate(names))
    look_ups = "".join(f'  behind[{index}] = dlsym(driver, "{name}");\n' for index, name in enumerate(names))
    output.write_text(f"""#include <dlfcn.h>
#if defined(__aarch64__)
#define JUMP(entry) "adrp x16, " entry "; ldr x16, [x16, :lo12:" entry "]; br x16"
#else
#define JUMP(entry) "jmp *" entry "(%rip)"
#endif
[[gnu::visibility("hidden"), gnu::used]] void* behind[{len(names)}];
{jumps}[[gnu::constructor]] static void load() {{
  void* driver = dlopen("{driver}", RTLD_NOW);
{look_ups}}}
""")


if __name__ == "__main__":
    main()
