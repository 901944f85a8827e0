"""Time and peak memory of loading your own images, at 60,000 and 600,000 of them.

    python benchmarks/loading.py SCRATCH_FOLDER

The images are 32x32 colour noise, as JPEG files and as one archive. They are kept in
SCRATCH_FOLDER for the next run, and take about 7 GB there with their cache. Memory is the peak
resident size of the loading process, mapped cache files included.
"""

import argparse
import os
import resource
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from loky import ProcessPoolExecutor
from PIL import Image

CLASSES = 10


def write_data(folder: Path, count: int) -> None:
    images = np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8)
    labels = np.arange(count) % CLASSES
    for label in range(CLASSES):
        (folder / "images" / str(label)).mkdir(parents=True, exist_ok=True)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(folder / "images" / str(label) / f"{number}.jpg")
    np.savez(folder / "images.npz", images=images, labels=labels)


def load(source: str, path: Path) -> tuple[float, float]:
    """Seconds and megabytes for what each process of a sweep does: load, split and fingerprint."""
    from warpsweep.config import DataConfig
    from warpsweep.data import load_dataset

    start = time.perf_counter()
    assert load_dataset(DataConfig(source=source, path=path)).fingerprint
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def in_fresh_process(task, *arguments):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(task, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[60_000, 600_000])
    args = parser.parse_args()
    cache = args.scratch / "warpsweep-loading-cache"
    os.environ["WARPSWEEP_CACHE"] = str(cache)

    print("| data | Images | Pixels | First load | Later loads |\n|---|---|---|---|---|")
    for count in args.counts:
        folder = args.scratch / str(count)
        if not (folder / "images.npz").exists():
            in_fresh_process(write_data, folder, count)
        for source, name in {"folder": "images", "npz": "images.npz"}.items():
            shutil.rmtree(cache, ignore_errors=True)
            runs = [in_fresh_process(load, source, folder / name) for _ in range(2)]
            cells = " | ".join(f"{seconds:.1f} s, {peak:,.0f} MB" for seconds, peak in runs)
            print(
                f"| `{source}` | {count:,} | {count * 3072 / 1e6:,.0f} MB | {cells} |", flush=True
            )


if __name__ == "__main__":
    main()
