"""Batches of small crops, cut and augmented on the device that trains.

The objects are small, so crops give many more optimizer steps for the same pixels than frames do.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uav_board.preprocess import PAD_PIXEL
from uav_model.data.resolution import nominal_scale
from uav_model.data.sample import Sample, box_areas
from uav_model.training.bank import Bank, Windows
from uav_model.training.loss import MASK_STRIDE, Targets

ON_OBJECT_SHARE = 0.9
LOG_ZOOM = (-0.45, 0.5)
LOG_STRETCH = 0.12
SKEW = 0.1  # The spread of the angle, in radians, by which each axis turns on its own.
HUE_TURN = 0.3  # The spread, in radians.
VISIBLE_SHARE = 0.4  # A box with less than this inside the crop is neither object nor background.
_IGNORED = -1


class Crops(NamedTuple):
    pixels: Tensor  # (crops, side, side, 3), 0..255
    crop: np.ndarray  # that each box is in
    boxes: np.ndarray  # corners
    classes: np.ndarray
    labelled: np.ndarray


class CropSource:
    """Draws crops from a set of images, favouring rare classes and short clips."""

    def __init__(
        self,
        samples: Sequence[Sample],
        bank: Bank,
        input_size: tuple[int, int],
        device: torch.device,
    ) -> None:
        self.bank, self.device = bank, device
        self.to_stored = np.tile(bank.sizes / [sample.size for sample in samples], 2)
        scales = np.array([nominal_scale(sample.size, input_size) for sample in samples])
        self.nominal_zoom = scales[:, None] / self.to_stored[:, :2]
        # An ignored region moves as a box does, so it is kept as one, of a class of its own.
        self.regions = [np.vstack([sample.boxes, sample.ignored]) for sample in samples]
        self.labels = [np.append(s.classes, np.full(len(s.ignored), _IGNORED)) for s in samples]

        counts = np.array([len(sample.boxes) for sample in samples])
        classes = np.concatenate([sample.classes for sample in samples])
        boxes = np.concatenate([sample.boxes for sample in samples])
        clip_lengths = Counter(sample.clip for sample in samples)
        variety = np.array([clip_lengths[sample.clip] for sample in samples]) ** -0.35
        self.owners = np.repeat(np.arange(len(samples)), counts)
        self.centres = (boxes[:, :2] + boxes[:, 2:]) / 2 * self.to_stored[self.owners, :2]
        self.image_odds = variety.cumsum()
        rarity = np.bincount(classes)[classes] ** -0.5
        self.object_odds = (rarity * variety[self.owners]).cumsum()

    def draw(self, rng: np.random.Generator, count: int, side: int, blend: float = 0) -> Crops:
        """`blend` is the share of the crops that show two places at once (mixup)."""
        blended = rng.binomial(count, blend)
        windows = self._windows(rng, count + blended, side)
        pixels = self.bank.cut(windows, side).to(self.device)
        pixels[:blended].lerp_(pixels[count:], 0.5)

        window = np.repeat(np.arange(count + blended), [len(self.labels[n]) for n in windows.image])
        labels = np.concatenate([self.labels[image] for image in windows.image])
        regions = np.concatenate([self.regions[image] for image in windows.image])
        regions = regions * self.to_stored[windows.image[window]]
        whole = _into_crops(regions, labels == _IGNORED, windows, window)
        boxes, crop = whole.clip(0, side), window % count
        kept = (labels != _IGNORED) & (box_areas(boxes) >= VISIBLE_SHARE * box_areas(whole))
        masks = _masks(crop[~kept], boxes[~kept], count, side)
        return Crops(pixels[:count], crop[kept], boxes[kept], labels[kept], masks)

    def _windows(self, rng: np.random.Generator, count: int, side: int) -> Windows:
        image = _pick(rng, self.image_odds, count)
        focus = rng.random((count, 2)) * self.bank.sizes[image]
        if len(self.owners):
            on_object = rng.random(count) < ON_OBJECT_SHARE
            chosen = _pick(rng, self.object_odds, int(on_object.sum()))
            image[on_object], focus[on_object] = self.owners[chosen], self.centres[chosen]
        stretch = rng.uniform(-LOG_STRETCH, LOG_STRETCH, (count, 2))
        zoom = self.nominal_zoom[image] * np.exp(rng.uniform(*LOG_ZOOM, (count, 1)) + stretch)
        size, stored = side / zoom, self.bank.sizes[image]
        spare = np.abs(stored - size) / 2  # The window stays in the image, or the image in it.
        centre = focus + size * rng.uniform(-0.4, 0.4, (count, 2))
        centre = centre.clip(stored / 2 - spare, stored / 2 + spare)
        axes = np.eye(2) + rng.normal(0, SKEW, (count, 2, 1)) * (1 - np.eye(2))
        axes /= zoom[:, None]
        axes[rng.random(count) < 0.5, :, 0] *= -1
        return Windows(image, axes, centre - axes.sum(2) * side / 2)


def _into_crops(
    boxes: np.ndarray, filled: np.ndarray, windows: Windows, window: np.ndarray
) -> np.ndarray:
    """The upright box about each turned one, whose object is oval unless it is `filled`."""
    inverse = np.linalg.inv(windows.axes)[window]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 - windows.origin[window]
    centres = np.einsum("nij,nj->ni", inverse, centres)
    reach = np.abs(inverse) * (boxes[:, None, 2:] - boxes[:, None, :2]) / 2
    halves = np.where(filled[:, None], reach.sum(2), np.linalg.norm(reach, axis=2))
    return np.hstack([centres - halves, centres + halves])


def collate(parts: Sequence[Crops], rng: np.random.Generator) -> tuple[Tensor, Targets]:
    """The network's input, channels last and with varied colours, and its targets."""
    planes, crops, *labels = zip(*parts, strict=True)
    pixels = _vary_colours(torch.cat(planes), rng)
    boxes, classes, labelled = map(np.concatenate, labels)
    firsts = np.cumsum([0, *map(len, planes[:-1])])
    targets = (
        np.concatenate([crop + first for crop, first in zip(crops, firsts, strict=True)]),
        np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]).astype("f4"),
        classes,
        labelled,
    )
    images = pixels.sub_(PAD_PIXEL).div_(128).permute(0, 3, 1, 2)
    return images, Targets(*(torch.from_numpy(part).to(images.device) for part in targets))


def _pick(rng: np.random.Generator, cumulative_odds: np.ndarray, count: int) -> np.ndarray:
    return cumulative_odds.searchsorted(rng.random(count) * cumulative_odds[-1])


def _masks(crops: np.ndarray, regions: np.ndarray, count: int, side: int) -> np.ndarray:
    labelled = np.ones((count, side // MASK_STRIDE, side // MASK_STRIDE), bool)
    cells = (regions / MASK_STRIDE).round().astype(int)
    for crop, left, top, right, bottom in np.c_[crops, cells][box_areas(cells) > 0].tolist():
        labelled[crop, top:bottom, left:right] = False
    return labelled


def _vary_colours(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """Saturation, hue, gain, cast and haze: one affine map of the colours for each crop."""
    count = len(pixels)
    grey = np.full((3, 3), 1 / 3)
    quarter_turn = np.cross(np.eye(3), np.full(3, 3**-0.5))
    angle = rng.normal(0, HUE_TURN, (count, 1, 1))
    chroma = np.cos(angle) * (np.eye(3) - grey) + np.sin(angle) * quarter_turn
    mix = grey + chroma * np.exp(rng.uniform(-0.5, 0.4, (count, 1, 1)))
    mix *= np.exp(rng.uniform(-0.35, 0.3, (count, 1, 1)) + rng.normal(0, 0.03, (count, 3, 1)))
    offset = rng.uniform(-15, 15, (count, 1, 1))
    mix_tensor, offset_tensor = (pixels.new_tensor(part) for part in (mix, offset))
    return offset_tensor.baddbmm(pixels.flatten(1, 2), mix_tensor.mT).clamp_(0, 255).view_as(pixels)
