"""What the scoreboard asks of each group, and what a run found. A run's findings can be kept in a file."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple


class Aim(NamedTuple):
    title: str
    lead: float  # the least geometric mean
    worst: float  # the least lead of any case
    copies: float = (
        0.0  # a mean this near to a copy does as well as `lead`: a slow memory holds all leads down
    )


AIMS = {
    "patches": Aim("Patches, channels last", 3.3, 1.0, 1.3),
    "unfold": Aim("Unfold and fold, channels first", 2.8, 1.0, 1.7),
    "transpose": Aim("Transposes and reorders", 1.7, 0.95, 1.5),
    "pool": Aim("Pooling", 2.0, 0.95, 1.6),
    "wide": Aim("Pooling with wide windows", 1.3, 0.8),
    "lrn": Aim("Local response normalization", 3.6, 0.95, 2.5),
    "resample": Aim("Float resize and its gradient", 4.3, 0.95, 1.8),
    "default": Aim("uint8 resize with default options", 1.6, 1.0),
    "pillow": Aim("uint8 resize like Pillow", 1.5, 0.8),
    "opencv": Aim("uint8 resize like OpenCV", 3.3, 0.95),
    "loader": Aim("Preprocessing a batch", 1.8, 1.5),
    "unplanned": Aim("A new size on every call", 1.5, 0.7),
    "batches": Aim("Batches of boxes, flips and letterboxes", 2.2, 1.5),
    "warp": Aim("Warps and their gradients", 3.0, 1.0),
    "spline": Aim("Resize by cubic B-splines", 50.0, 20.0),
}


PEER_NAMES = {
    "eigen": "Eigen",
    "fir": "fast_image_resize",
    "jax": "JAX",
    "litert": "LiteRT",
    "numpy": "NumPy",
    "onednn": "oneDNN 2",
    "onednn3": "oneDNN 3",
    "onnxruntime": "ONNX Runtime",
    "opencv": "OpenCV",
    "pillow": "Pillow",
    "scipy": "SciPy",
    "skimage": "scikit-image",
    "tinybrain": "tinybrain",
    "torch": "torch",
    "xnnpack": "XNNPACK 2022",
}


def _peer(entry: str) -> str:
    return entry.partition("/")[0]


class Score(NamedTuple):
    """One case's times, in seconds."""

    name: str
    ours: float
    copy: float
    peers: dict[str, float]  # by "peer", or "peer/way"
    left_out: list[str]  # rivals whose answer was another
    right: bool

    @property
    def best_of_each_peer(self) -> dict[str, float]:
        slowest_first = sorted(self.peers, key=self.peers.__getitem__, reverse=True)
        return {_peer(entry): self.peers[entry] for entry in slowest_first}

    @property
    def fastest(self) -> str:
        return _peer(min(self.peers, key=self.peers.__getitem__))

    @property
    def lead(self) -> float:
        return min(self.peers.values()) / self.ours

    @property
    def copies(self) -> float:
        return self.ours / self.copy


@dataclass
class Standing:
    """One group's cases so far."""

    name: str
    threads: int
    scores: list[Score] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # rivals that are not installed
    refusal: str = ""  # the error with which stridewise turned a case down; the group then counts as not run
    passed: int = 0  # cases timed or skipped
    finished: bool = False

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> Standing:
        saved = json.loads(path.read_text())
        return cls(**saved | {"scores": list(map(Score._make, saved["scores"]))})

    @property
    def aim(self) -> Aim:
        aim = AIMS[self.name]
        return aim if self.threads == 1 else Aim(aim.title, max(1.0, aim.lead / 2), 0.0)

    @property
    def peers(self) -> list[str]:
        return sorted({peer for score in self.scores for peer in score.best_of_each_peer})

    @property
    def left_out(self) -> Counter[str]:
        """For each peer, the cases in which none of its ways gave the answer."""
        missing = ({*map(_peer, score.left_out)} - {*map(_peer, score.peers)} for score in self.scores)
        return Counter(peer for peers in missing for peer in sorted(peers))

    @property
    def lead(self) -> float:
        return geometric_mean(score.lead for score in self.scores)

    @property
    def worst(self) -> float:
        return min(score.lead for score in self.scores)

    @property
    def copies(self) -> float:
        return geometric_mean(score.copies for score in self.scores)

    @property
    def lost(self) -> int:
        return sum(score.lead < 1 for score in self.scores)

    @property
    def wrong(self) -> int:
        return sum(not score.right for score in self.scores)

    @property
    def met(self) -> bool:
        if self.refusal or self.wrong:
            return False
        return self.worst >= self.aim.worst and (self.lead >= self.aim.lead or self.copies <= self.aim.copies)

    def __str__(self) -> str:
        if self.refusal:
            return f"{self.name}: not run: {self.refusal}"
        aim = self.aim
        return (
            f"{self.name}: lead {self.lead:.2f} (>={aim.lead}), worst {self.worst:.2f} (>={aim.worst}), "
            f"copies {self.copies:.2f}{f' (or <={aim.copies})' if aim.copies else ''}, "
            f"{self.lost} lost and {self.wrong} wrong of {len(self.scores)}"
        )
