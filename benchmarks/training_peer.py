"""Our trainer against Ultralytics YOLO11n, both from scratch on the same images and scorer.

Usage: taskset -c 0 python benchmarks/training_peer.py TRAIN VAL OUT --yolo VENV/bin/yolo

Install `ultralytics` in a virtual environment of its own. Both trainers get the cores that this
command has, one after the other, and neither's time includes decoding the images.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib import font_manager

from uav_board.postprocess import Detections, Settings
from uav_model.data.sample import Sample, Split
from uav_model.data.split import load_split
from uav_model.evaluation import SCORING_CONFIDENCE
from uav_model.scoring.scores import score
from uav_model.training.recipe import Recipe

# Its defaults would spend the whole budget warming up, with one step for every 64 images.
PEER_SETTINGS = {"batch": 4, "nbs": 4, "warmup_epochs": 0.25, "optimizer": "AdamW", "lr0": 0.002}
PEER_SIZES = (640, 960)  # It trains at the first, and is scored at both.


def write_yolo(split: Split, folder: Path) -> Path:
    """The split in YOLO layout. The validation that ends each run gets only one image."""
    for part, samples in (("train", split.samples), ("val", split.samples[:1])):
        for kind in ("images", "labels"):
            (folder / part / kind).mkdir(parents=True)
        for sample in samples:
            shutil.copy(sample.path, folder / part / "images")
            low, high = np.hsplit(sample.boxes / np.tile(sample.size, 2), 2)
            rows = np.c_[sample.classes, (low + high) / 2, high - low]
            np.savetxt(folder / part / "labels" / f"{sample.path.stem}.txt", rows, "%.6g")
    settings = {"train": "train/images", "val": "val/images", "names": split.classes}
    (folder / "data.yaml").write_text(json.dumps(settings))
    return folder / "data.yaml"


def read_prediction(folder: Path, sample: Sample) -> Detections:
    path = folder / f"{sample.path.stem}.txt"
    rows = np.loadtxt(path, ndmin=2) if path.exists() else np.empty((0, 6))
    centres, halves = rows[:, 1:3] * sample.size, rows[:, 3:5] * sample.size / 2
    return Detections(np.c_[centres - halves, centres + halves], rows[:, 5], rows[:, 0].astype(int))


def peer(program: Path, train: Split, val: Split, out: Path, minutes: float) -> None:
    # Offline, and with a font in place, it neither reports usage nor downloads anything.
    environment = {**os.environ, "YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(out)}
    (out / "Ultralytics").mkdir(parents=True)
    shutil.copy(font_manager.findfont("DejaVu Sans"), out / "Ultralytics" / "Arial.ttf")

    def yolo(mode: str, **settings: object) -> None:
        words = [f"{name}={value}" for name, value in settings.items()]
        command = [program, "detect", mode, "device=cpu", f"project={out}", *words]
        subprocess.run(command, env=environment, stdout=sys.stderr, check=True)

    data = write_yolo(train, out / "data")
    scratch = {"model": "yolo11n.yaml", "pretrained": False, "imgsz": PEER_SIZES[0]}
    quick = {"cache": "ram", "val": False, "plots": False, "deterministic": False}
    yolo("train", data=data, time=minutes / 60, name="run", **scratch, **quick, **PEER_SETTINGS)
    decoding = {"conf": SCORING_CONFIDENCE, "iou": Settings.nms_iou}
    output = {"max_det": Settings.max_detections, "save_txt": True, "save_conf": True}
    for size in PEER_SIZES:
        yolo(
            "predict",
            model=out / "run/weights/last.pt",
            source=val.samples[0].path.parent,
            imgsz=size,
            name=f"at-{size}",
            save=False,
            verbose=False,
            **decoding,
            **output,
        )
        results = [read_prediction(out / f"at-{size}/labels", sample) for sample in val.samples]
        print(f"YOLO11n, {minutes:g} min, scored at {size}: {score(val, results).map50:.2f} mAP50")


def ours(train: Path, val: Path, out: Path, minutes: float) -> None:
    def command(*words: object) -> str:
        line = [sys.executable, "-m", "uav_cli", *map(str, words), "--json"]
        return subprocess.check_output(line, text=True)

    trained = json.loads(command("train", "--data", train, "--out", out, "--minutes", minutes))
    scores = json.loads(command("eval", "--data", val, "--model", trained["checkpoint"]))
    print(f"yolov7-uav-edge, {minutes:g} min: {scores['map50']:.2f} mAP50", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("train", "val", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--yolo", type=Path, required=True)
    parser.add_argument("--peer-minutes", type=float, default=30)
    parser.add_argument("--our-minutes", type=float, default=5)
    args = parser.parse_args()
    train, _ = load_split(args.train, "train").hold_out(Recipe.held_out_share)
    out = args.out.absolute()
    peer(args.yolo, train, load_split(args.val, "val"), out / "peer", args.peer_minutes)
    ours(args.train, args.val, out / "ours", args.our_minutes)


if __name__ == "__main__":
    main()
