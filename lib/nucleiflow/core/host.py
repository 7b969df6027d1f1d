"""What the accounts and folders of a shared cluster need before a run."""

import getpass
import os
import stat
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_cache_path

_CACHE_ROOM_BYTES = 8 << 20


def has_room(folder: Path) -> bool:
    """Whether a cache can be kept in `folder`, which it creates. A home may be absent, read-only or full."""
    if not folder.is_absolute():
        return False
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder) as file:
            file.write(bytes(_CACHE_ROOM_BYTES))
    except OSError:
        return False
    return True


def suit_host(out: Path, state: Path) -> None:
    """Sets up this process and its children for a run into `out`, and creates `state` for its own files."""
    umask = os.umask(0o077)
    nearest = next(path for path in (out, *out.parents) if path.exists())
    is_groups = nearest.stat().st_mode & (stat.S_ISGID | stat.S_IWGRP) == stat.S_ISGID | stat.S_IWGRP
    # In a group's folder, what the group may read it may also replace, so any member can do the next run.
    os.umask(umask & ~stat.S_IWGRP if is_groups and not umask & stat.S_IRGRP else umask)
    state.mkdir(parents=True, exist_ok=True)
    try:
        getpass.getuser()
    except (KeyError, OSError):  # Snakemake needs a name, also for a uid with no account.
        os.environ["USER"] = str(os.getuid())
    if not has_room(user_cache_path("snakemake")):
        os.environ["XDG_CACHE_HOME"] = str(state / f"cache-{os.getuid()}")
