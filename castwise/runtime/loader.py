"""Tells the OpenCL loader about drivers that pip installed."""

import os
import site
import sys


def register_intel_runtime() -> None:
    """Intel's wheel ships an .icd file with a wrong path, so the loader is told the library.

    It reads its variables once, at the first query, which may be the user's own.
    """
    for prefix in (sys.prefix, site.getuserbase()):
        for relative in ("lib/libintelocl.so", "Library/bin/intelocl64.dll"):
            if os.path.exists(library := os.path.join(prefix, relative)):
                os.environ.setdefault("OCL_ICD_FILENAMES", library)
