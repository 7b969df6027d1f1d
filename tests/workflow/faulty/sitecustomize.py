"""With this folder on PYTHONPATH, every process of a run meets the fault that $FAULT describes.

FAULT is a JSON list: a pattern for "<audit event> <path>", a statement to run at a match, and optionally
the file that counts matches with the number of the one that is meant.
"""

import ctypes  # noqa: F401
import json
import os
import re
import sys
import time  # noqa: F401

PATTERN, STATEMENT, *COUNTED = json.loads(os.environ["FAULT"])


def meet(event, arguments):
    if event in ("os.mkdir", "os.rename", "os.remove") and re.search(PATTERN, f"{event} {arguments[0]}"):
        if COUNTED:
            counter = os.open(COUNTED[0], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            os.write(counter, b".")
            if os.fstat(counter).st_size != COUNTED[1]:
                return
        exec(STATEMENT)


sys.addaudithook(meet)
