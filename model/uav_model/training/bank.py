"""The training images, decoded once, in one block of memory from which windows are cut."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from uav_board.preprocess import PAD_PIXEL
from uav_model.data.resolution import read_resized, training_size
from uav_model.data.sample import Sample


class Windows(NamedTuple):
    """Parts of stored images, one a row. Pairs are x and y, in whole pixels."""

    image: np.ndarray
    corner: np.ndarray
    size: np.ndarray
    resized: np.ndarray  # Less than the crop only where the image is. The rest is padding.
    mirrored: np.ndarray


class Bank:
    def __init__(self, pixels: Tensor, sizes: np.ndarray) -> None:
        """`pixels` is (pixels, 3) uint8: image after image, of these widths and heights."""
        self.pixels, self.sizes = pixels, sizes
        self.starts = sizes.prod(1).cumsum() - sizes.prod(1)

    def cut(self, windows: Windows, side: int) -> Tensor:
        """Each window, resized bilinearly: (windows, 3, side, side), from 0 to 255."""
        return (self.gather if self.pixels.is_cuda else self.resize_each)(windows, side)

    def resize_each(self, windows: Windows, side: int) -> Tensor:
        """The CPU's way, as it resizes uint8 far faster than it gathers."""
        crops = torch.full((len(windows.image), 3, side, side), PAD_PIXEL, dtype=torch.uint8)
        for crop, image, (left, top), size, resized, mirrored in zip(crops, *windows, strict=True):
            (width, height), start = self.sizes[image], self.starts[image]
            stored = self.pixels[start : start + width * height].view(1, height, width, 3)
            patch = stored[:, top : top + size[1], left : left + size[0]].contiguous()
            across, down = resized.tolist()
            planes = functional.interpolate(
                patch.permute(0, 3, 1, 2), (down, across), mode="bilinear"
            )
            crop[:, :down, :across] = planes[0]
            if mirrored:
                crop.copy_(crop.flip(2))
        return crops

    def gather(self, windows: Windows, side: int) -> Tensor:
        """A GPU's way: the number of kernels launched does not grow with the batch."""
        along = np.tile(np.arange(side), (len(windows.image), 2, 1))  # (windows, x and y, side)
        along[windows.mirrored, 0] = np.arange(side)[::-1]
        size, resized = windows.size[..., None], windows.resized[..., None]
        place = ((along + 0.5) * size / resized - 0.5).clip(0, size - 1)
        taps = windows.corner[..., None] + np.stack([np.floor(place), np.ceil(place)]).astype(int)
        taps[:, :, 1] *= self.sizes[windows.image, :1]
        taps[:, :, 1] += self.starts[windows.image, None]
        offsets, shares, padded = (
            torch.from_numpy(part).to(self.pixels.device)
            for part in (taps, (place % 1).astype("f4"), along >= resized)
        )
        columns, rows = offsets[:, :, 0, None, :], offsets[:, :, 1, :, None]
        left, right = self.pixels[columns[:, None] + rows].float()
        upper, lower = left.lerp(right, shares[:, 0, None, :, None])
        crops = upper.lerp(lower, shares[:, 1, :, None, None]).permute(0, 3, 1, 2)
        padding = padded[:, 0, None, :] | padded[:, 1, :, None]
        return crops.masked_fill(padding[:, None], PAD_PIXEL)


def load_bank(
    samples: Sequence[Sample], input_size: tuple[int, int], scratch: Path, device: torch.device
) -> Bank:
    """The images at their training size.

    The block is a nameless file in `scratch`, so a set larger than memory is paged from disk. It
    moves to the GPU if it fits in half of the free memory there.
    """
    sizes = [training_size(sample.size, input_size) for sample in samples]
    with tempfile.TemporaryFile(dir=scratch) as file, ThreadPoolExecutor() as pool:
        bar = tqdm(desc="decoding", total=len(samples), unit="image", leave=False, disable=None)
        for start in range(0, len(samples), 32):  # A few at a time, so that none wait in memory.
            part = slice(start, start + 32)
            for image in pool.map(read_resized, samples[part], sizes[part]):
                file.write(image.data)
                bar.update()
        bar.close()
        file.flush()
        block = torch.from_numpy(np.memmap(file, np.uint8, "r+"))
    if device.type == "cuda" and len(block) < torch.cuda.mem_get_info(device)[0] / 2:
        block = block.to(device)
    return Bank(block.view(-1, 3), np.array(sizes))
