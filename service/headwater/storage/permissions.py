"""Makes stored files accessible to their owner alone."""

import logging
import stat
from contextlib import suppress
from pathlib import Path

GROUP_AND_OTHERS = 0o077
log = logging.getLogger(__name__)


def private_folder(folder: Path) -> Path:
    """Create a folder for its owner alone, or restrict one that exists."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    restrict(folder)
    return folder


def restrict(path: Path, *, recursive: bool = False) -> None:
    """Remove all access by the group and others. A sticky folder such as /tmp is left shared."""
    with suppress(FileNotFoundError):
        mode = stat.S_IMODE(path.stat().st_mode)
        if not mode & GROUP_AND_OTHERS or mode & stat.S_ISVTX:
            return
        if recursive and path.is_dir():  # contents first, so an interrupted run is finished later
            for child in path.iterdir():
                if not child.is_symlink():
                    restrict(child, recursive=True)
        try:
            path.chmod(mode & ~GROUP_AND_OTHERS)
        except OSError as error:  # such as a mounted volume that belongs to root
            log.warning("Other users can read %s: chmod failed (%s)", path, error.strerror)
