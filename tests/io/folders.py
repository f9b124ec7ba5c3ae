"""Stored folders to test with."""

import hashlib
import json
import tarfile
from pathlib import Path

# One folder of each kind, as rltab 0.1.0 first wrote them, from walks on a 2x2 lake. Pictures
# that can be drawn again are left out. Never write these files anew: add another beside them.
FORMAT_1 = sorted(Path(__file__).with_name("data").glob("format-1*.tar.xz"))


def unpacked(parent):
    for path in FORMAT_1:
        with tarfile.open(path) as archive:
            archive.extractall(parent, filter="data")
    return parent


def seal(folder, **changes):
    """Write the manifest for whatever the folder now holds."""
    path = folder / "manifest.json"
    manifest = json.loads(path.read_text()) if path.exists() else {}
    manifest["files"] = {
        file.relative_to(folder).as_posix(): {
            "sha256": hashlib.sha256(file.read_bytes()).hexdigest()
        }
        for file in folder.rglob("*")
        if file != path and file.is_file()
    }
    path.write_text(json.dumps(manifest | changes))
