"""The settings of a training run."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from uav_board.errors import InputError


@dataclass(frozen=True)
class Recipe:
    optimizer: Literal["muon", "adam"] = "muon"
    schedule: Literal["trapezoid", "cosine"] = "trapezoid"
    rate: float = 0.01
    weight_decay: float = 0.05
    box_loss: str = "siou"
    fit_anchors: bool = True
    batch: int = 16  # crops a step, for each process
    crop: int = 256
    drawn_share: float = 0.0  # of crops that come from drawn scenes, for the demo
    held_out_share: float = 0.05  # of the images, kept to choose the confidence threshold
    seed: int = 0

    def __post_init__(self) -> None:
        if self.crop % 32 or not 64 <= self.crop <= 4096:
            raise InputError(f"the crop is {self.crop}. Give a multiple of 32, from 64 to 4096")
        if not (0 <= self.drawn_share <= 0.5 and 0 <= self.held_out_share <= 0.5):
            raise InputError("give the drawn and the held-out share as numbers from 0 to 0.5")
        if self.seed < 0:
            raise InputError(f"the seed is {self.seed}. Give 0 or more")

    def with_optimizer_of(self, other: "Recipe") -> "Recipe":
        names = ("optimizer", "schedule", "rate", "weight_decay")
        return replace(self, **{name: getattr(other, name) for name in names})

    def for_fine_tuning(self) -> "Recipe":
        """A lower rate, so that a short run does not undo what the weights know."""
        return replace(self, rate=self.rate * 0.4, fit_anchors=True)

    def rate_factor(self, step: int, progress: float) -> float:
        """The share of the learning rate at a step that lies `progress` (0..1) into the run."""
        warm_up = min(1.0, (step + 1) / 100)
        if self.schedule == "cosine":
            return warm_up * (0.01 + 0.99 * (1 + math.cos(math.pi * progress)) / 2)
        return warm_up * min(1.0, (1 - progress) / 0.6)


def blended_share(progress: float) -> float:
    """Of the crops. A run ends on plain ones, so that its norms fit the frames it will see."""
    return 0.15 if progress < 0.85 else 0.0


@dataclass(frozen=True)
class Budget:
    """How long to train. The schedule ends at whichever limit comes first."""

    minutes: float = math.inf
    steps: float = math.inf

    def progress(self, step: int, seconds: float) -> float:
        return max(step / self.steps, seconds / 60 / self.minutes)

    def __str__(self) -> str:
        limits = {"minutes": self.minutes, "steps": self.steps}
        return " or ".join(f"{n:.10g} {unit}" for unit, n in limits.items() if n < math.inf)
