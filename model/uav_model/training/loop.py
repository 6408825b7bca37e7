"""The training loop. It saves every minute, and resumes from what it saved."""

import sys
import tempfile
import time
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from uav_board.errors import InputError
from uav_model.checkpoint import Checkpoint, save_checkpoint
from uav_model.data.sample import Sample, Split
from uav_model.data.visdrone import CLASSES, read_visdrone
from uav_model.networks.variants import config_to_json
from uav_model.scenes import write_scenes
from uav_model.training.bank import load_bank
from uav_model.training.crops import CropSource, collate
from uav_model.training.hardware import Worker
from uav_model.training.loss import Targets, detection_loss
from uav_model.training.recipe import Budget, Recipe, blended_share
from uav_model.training.state import RunState

CHECKPOINT_FILE = "model.safetensors"
STATE_FILE = "state.safetensors"
SAVE_SECONDS = 60
LOSS_NAMES = ("box", "objectness", "classes")
DRAWN_SEEDS = range(1000, 1060)  # The demo draws other scenes.


class Trainer:
    def __init__(
        self, start: Checkpoint, split: Split, recipe: Recipe, out: Path, worker: Worker
    ) -> None:
        if recipe.drawn_share and split.classes != CLASSES:
            raise InputError("drawn scenes have VisDrone's classes. Leave out --drawn-share")
        if len(split.samples) < worker.count:
            raise InputError(f"{split.name} has fewer images than there are processes")
        self.start, self.split, self.recipe = start, split, recipe
        self.out, self.worker = out, worker
        network = start.network().train().to(worker.device)
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.state = RunState(network, recipe, _identity(start, split, recipe))
        out.mkdir(parents=True, exist_ok=True)
        if (out / STATE_FILE).exists():
            self.state.resume(out / STATE_FILE)
            self._say(f"resuming {out} at step {self.state.step}")
        elif (out / CHECKPOINT_FILE).exists():
            raise InputError(f"{out / CHECKPOINT_FILE} would be overwritten. Choose another --out")

    def run(self, budget: Budget, sources: Sequence[CropSource] = ()) -> Checkpoint:
        """Train until the budget is spent. Runs on the same data may share their `sources`."""
        state = self.state
        progress = budget.progress(state.step, state.seconds)
        if progress >= 1:
            return self.checkpoint()
        sources = sources or self.load_sources()
        network = self.worker.share_gradients(state.network)
        started = time.monotonic() - state.seconds
        cpu_started = time.process_time() - state.cpu_seconds
        last_save, recent = state.seconds, []
        with tqdm(
            total=1,
            initial=progress,
            disable=bool(self.worker.rank) or None,
            bar_format="{percentage:3.0f}% |{bar}| {remaining} left",
        ) as bar:
            while progress < 1:
                images, targets = self._batch(sources, blended_share(progress))
                with self.worker.autocast():
                    outputs = network(images)
                losses = detection_loss(outputs, self.start.levels, targets, self.recipe.box_loss)
                losses.sum().backward()
                state.advance(self.recipe.rate_factor(state.step, progress))
                recent.append(losses.detach())
                state.seconds = self.worker.from_first(time.monotonic() - started)
                state.cpu_seconds = time.process_time() - cpu_started
                progress = min(1.0, budget.progress(state.step, state.seconds))
                bar.update(progress - bar.n)
                if progress == 1 or state.seconds - last_save >= SAVE_SECONDS:
                    self._save(progress, torch.stack(recent).mean(0).tolist())
                    last_save, recent = state.seconds, []
        return self.checkpoint()

    def checkpoint(self) -> Checkpoint:
        """The averaged weights so far, with how they were trained."""
        state = self.state
        run = {
            "data": self.split.name,
            "images": len(self.split.samples),
            "steps": state.step,
            "minutes": round(state.seconds / 60, 1),
            "cpu_minutes": round(state.cpu_seconds / 60, 1),
            "device": self.worker.device.type,
            "processes": self.worker.count,
            "recipe": asdict(self.recipe),
        }
        terms = self.start.notes.get("terms", "")
        notes = {
            "terms": terms if self.split.terms in terms else f"{terms} {self.split.terms}".strip(),
            "training": [*self.start.notes.get("training", []), run],
        }
        weights = {k: v.cpu().contiguous() for k, v in state.average.state_dict().items()}
        return replace(self.start, weights=weights, quantization={}, notes=notes)

    def load_sources(self) -> list[CropSource]:
        """This process's share of the real images, and then the drawn scenes if any."""

        def source(samples: Sequence[Sample]) -> CropSource:
            size, device = self.start.input_size, self.worker.device
            return CropSource(samples, load_bank(samples, size, self.out, device), size, device)

        sources = [source(self.split.samples[self.worker.rank :: self.worker.count])]
        if self.recipe.drawn_share:
            with tempfile.TemporaryDirectory() as folder:
                write_scenes(Path(folder), DRAWN_SEEDS)
                sources.append(source(read_visdrone(Path(folder)).samples))
        return sources

    def _batch(self, sources: Sequence[CropSource], blend: float) -> tuple[Tensor, Targets]:
        recipe = self.recipe
        rng = np.random.default_rng([recipe.seed, self.worker.rank, self.state.step])
        drawn = rng.binomial(recipe.batch, recipe.drawn_share)
        counts = enumerate((recipe.batch - drawn, drawn))
        return collate(
            [sources[n].draw(rng, count, recipe.crop, blend) for n, count in counts if count], rng
        )

    def _save(self, progress: float, losses: list[float]) -> None:
        state = self.state
        named = dict(zip(LOSS_NAMES, losses, strict=True))
        state.history.append({"step": state.step, "minutes": state.seconds / 60, **named})
        if self.worker.rank == 0:
            state.save(self.out / STATE_FILE)
            save_checkpoint(self.checkpoint(), self.out / CHECKPOINT_FILE)
        summary = ", ".join(f"{name} {loss:.3f}" for name, loss in named.items())
        self._say(f"{progress:4.0%}  step {state.step}  {state.seconds / 60:.1f} min  {summary}")

    def _say(self, line: str) -> None:
        if self.worker.rank == 0:
            tqdm.write(line, file=sys.stderr)


def _identity(start: Checkpoint, split: Split, recipe: Recipe) -> dict[str, object]:
    labels = weights = 0
    for sample in split.samples:
        labels = zlib.crc32(sample.boxes.tobytes() + sample.classes.tobytes(), labels)
    for name in sorted(start.weights) if "training" in start.notes else ():
        weights = zlib.crc32(start.weights[name].numpy().tobytes(), weights)
    return {
        "network": config_to_json(start.config),
        "starting weights": weights,
        "input size": start.input_size,
        "classes": start.classes,
        "anchors": [level.anchors for level in start.levels],
        "data": labels,
        **asdict(recipe),
    }
