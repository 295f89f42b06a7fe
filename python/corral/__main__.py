"""`python -m corral` is the `corral` command, for where pip's directory of programs is not on the PATH."""

import sys

from corral.command import become_command
from corral.errors import CorralError

if __name__ == "__main__":
    try:
        become_command(sys.argv[1:])
    except CorralError as error:
        print(f"corral: {error}", file=sys.stderr)
        sys.exit(2)
