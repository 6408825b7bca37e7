"""What every data layout is read into."""

import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from uav_board.errors import InputError


@dataclass(frozen=True, eq=False)
class Sample:
    """One image. Boxes are float32 (count, 4): left, top, right, bottom, in its pixels."""

    path: Path
    size: tuple[int, int]  # width, height
    boxes: np.ndarray
    classes: np.ndarray
    ignored: np.ndarray  # Regions where nothing is labelled, and nothing is taught or scored.
    clip: str  # Images of one clip look alike, so they are held out together.


@dataclass(frozen=True, eq=False)
class Split:
    name: str
    classes: tuple[str, ...]
    samples: tuple[Sample, ...]
    skipped: Counter[str] = field(default_factory=Counter)  # What was left out, by reason.
    terms: str = ""  # What the data's licence asks of weights trained on it.

    def summary(self) -> str:
        boxes = sum(len(sample.boxes) for sample in self.samples)
        skipped = ", ".join(f"{count} {reason}" for reason, count in self.skipped.items() if count)
        counts = f"{len(self.samples)} images, {boxes} boxes, {len(self.classes)} classes"
        return f"{counts} (left out: {skipped})" if skipped else counts

    def hold_out(self, share: float) -> tuple["Split", "Split"]:
        """Part the split by whole clips, the same way each time: (kept, held out).

        No held-out clip makes up more than an eighth of the share, so that the part is varied.
        """
        lengths = Counter(sample.clip for sample in self.samples)
        wanted = round(share * len(self.samples))
        held: set[str] = set()
        count = 0
        for clip in sorted(lengths, key=lambda name: zlib.crc32(name.encode(errors="replace"))):
            if lengths[clip] <= min(wanted - count, max(wanted / 8, 1)):
                held.add(clip)
                count += lengths[clip]
        kept = tuple(sample for sample in self.samples if sample.clip not in held)
        others = tuple(sample for sample in self.samples if sample.clip in held)
        return (
            replace(self, samples=kept),
            replace(self, samples=others, name=f"clips held out of {self.name}"),
        )


def box_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def image_size(path: Path) -> tuple[int, int]:
    """Width and height of the upright image, from the file's header."""
    try:
        with Image.open(path) as image:
            # Asked for EXIF data that its header lacks, a PNG is decoded whole.
            tagged = image.format != "PNG" or "exif" in image.info
            turned = tagged and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}). Replace it") from None
