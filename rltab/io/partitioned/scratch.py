"""Where the rows of a log that is larger than memory are kept while it is read."""

import os
from pathlib import Path
from tempfile import gettempdir

MOUNTS = Path("/proc/mounts")
USUAL, ON_DISK = "/tmp", "/var/tmp"


def scratch_folder() -> str:
    """Return the temporary folder, or /var/tmp where an unchosen /tmp is held in memory.

    Many Linux systems mount /tmp as tmpfs, and rows written there would fill the memory that
    reading in pieces is meant to spare.
    """
    folder = gettempdir()
    if folder != USUAL or os.environ.get("TMPDIR"):
        return folder
    try:
        mounts = [line.split() for line in MOUNTS.read_text("utf-8", "replace").splitlines()]
    except OSError:
        return folder
    in_memory = {mount[1] for mount in mounts if mount[2:3] == ["tmpfs"]}
    has_disk = ON_DISK not in in_memory and os.access(ON_DISK, os.W_OK)
    return ON_DISK if USUAL in in_memory and has_disk else folder
