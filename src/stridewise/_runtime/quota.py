"""The share of the processors that a container may use."""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path

# For cgroups 2 and 1: the controller's folder, and the files that hold a quota and then a period.
_FILES = {"": ("cpu.max",), "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us")}


def cpu_quota(root: Path = Path("/")) -> float:
    """In processors: the tightest quota of this process's control groups and their parents, or infinity."""
    try:
        memberships = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return math.inf
    quotas = [math.inf]
    for _, controllers, path in memberships:
        for controller in _FILES.keys() & controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):  # a container may see its own group as the top one
                folder = root / "sys/fs/cgroup" / controller / level
                with suppress(OSError):
                    quota, period = " ".join(
                        (folder / name).read_text() for name in _FILES[controller]
                    ).split()
                    quotas += [int(quota) / int(period)] if quota.isdecimal() else []
    return min(quotas)
