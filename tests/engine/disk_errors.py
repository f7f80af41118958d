"""Simulated errors of the file system."""

import errno


def raise_disk_full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")
