"""`python -m loopyard` runs the binary, even when its folder is not on PATH."""

import os
import sys

from .binary.finding import find_binary
from .errors import LoopyardError

try:
    binary = find_binary()
except LoopyardError as error:
    sys.exit(f"error: {error}")
os.execv(binary, [binary, *sys.argv[1:]])
