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
from uav_model.data.sample import Sample, box_areas, mirror_boxes
from uav_model.training.bank import Bank, Windows
from uav_model.training.loss import MASK_STRIDE, Targets

ON_OBJECT_SHARE = 0.95
LOG_ZOOM = (-0.3, 0.45)
LOG_STRETCH = 0.06
VISIBLE_SHARE = 0.4  # A box with less than this inside the crop is neither object nor background.
_IGNORED = -1


class Crops(NamedTuple):
    pixels: Tensor  # (crops, 3, side, side), 0..255
    counts: np.ndarray  # of boxes in each crop
    boxes: np.ndarray  # corners, crop after crop
    classes: np.ndarray
    labelled: np.ndarray


class CropSource:
    """Draws crops from a set of images, favouring rare classes and crowded images."""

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
        variety = np.array([clip_lengths[sample.clip] for sample in samples]) ** -0.25
        self.owners = np.repeat(np.arange(len(samples)), counts)
        self.centres = (boxes[:, :2] + boxes[:, 2:]) / 2 * self.to_stored[self.owners, :2]
        self.image_odds = variety.cumsum()
        rarity = np.bincount(classes)[classes] ** -0.5 * counts[self.owners] ** 0.3
        self.object_odds = (rarity * variety[self.owners]).cumsum()

    def draw(self, rng: np.random.Generator, count: int, side: int) -> Crops:
        windows = self._windows(rng, count, side)
        crop = np.repeat(np.arange(count), [len(self.labels[image]) for image in windows.image])
        labels = np.concatenate([self.labels[image] for image in windows.image])
        regions = np.concatenate([self.regions[image] for image in windows.image])
        corner, size, resized = (
            np.tile(pair, 2)[crop] for pair in (windows.corner, windows.size, windows.resized)
        )
        whole = (regions * self.to_stored[windows.image[crop]] - corner) * resized / size
        boxes = whole.clip(0, resized)
        kept = (labels != _IGNORED) & (box_areas(boxes) >= VISIBLE_SHARE * box_areas(whole))
        mirrored = windows.mirrored[crop]
        boxes[mirrored] = mirror_boxes(boxes[mirrored], side)
        return Crops(
            self.bank.cut(windows, side).to(self.device),
            np.bincount(crop[kept], minlength=count),
            boxes[kept],
            labels[kept],
            _masks(crop[~kept], boxes[~kept], count, side),
        )

    def _windows(self, rng: np.random.Generator, count: int, side: int) -> Windows:
        image = _pick(rng, self.image_odds, count)
        focus = rng.random((count, 2)) * self.bank.sizes[image]
        if len(self.owners):
            on_object = rng.random(count) < ON_OBJECT_SHARE
            chosen = _pick(rng, self.object_odds, int(on_object.sum()))
            image[on_object], focus[on_object] = self.owners[chosen], self.centres[chosen]
        stored = self.bank.sizes[image]
        stretch = rng.uniform(-LOG_STRETCH, LOG_STRETCH, (count, 2))
        zoom = self.nominal_zoom[image] * np.exp(rng.uniform(*LOG_ZOOM, (count, 1)) + stretch)
        size = (side / zoom).round().astype(int).clip(1, stored)
        corner = (focus - size * rng.uniform(0.1, 0.9, (count, 2))).round().astype(int)
        resized = np.where(size < stored, side, (size * zoom).round().astype(int).clip(1, side))
        return Windows(image, corner.clip(0, stored - size), size, resized, rng.random(count) < 0.5)


def collate(parts: Sequence[Crops], rng: np.random.Generator) -> tuple[Tensor, Targets]:
    """The network's input, channels last and with varied colours, and its targets."""
    planes, *labels = zip(*parts, strict=True)
    pixels = _vary_colours(torch.cat(planes).float(), rng)
    counts, boxes, classes, labelled = map(np.concatenate, labels)
    targets = (
        np.repeat(np.arange(len(counts)), counts),
        np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]).astype("f4"),
        classes,
        labelled,
    )
    images = pixels.sub_(PAD_PIXEL).div_(128).contiguous(memory_format=torch.channels_last)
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
    hue_turn = np.cross(np.eye(3), np.full(3, 3**-0.5))
    chroma = np.eye(3) - grey + rng.normal(0, 0.12, (count, 1, 1)) * hue_turn
    mix = grey + chroma * np.exp(rng.uniform(-0.5, 0.4, (count, 1, 1)))
    mix *= np.exp(rng.uniform(-0.35, 0.3, (count, 1, 1)) + rng.normal(0, 0.03, (count, 3, 1)))
    offset = rng.uniform(-15, 15, (count, 1, 1))
    mix_tensor, offset_tensor = (pixels.new_tensor(part) for part in (mix, offset))
    return offset_tensor.baddbmm(mix_tensor, pixels.flatten(2)).clamp_(0, 255).view_as(pixels)
