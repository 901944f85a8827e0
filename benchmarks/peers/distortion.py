"""Images a second of one library's elastic distortion, in batches of 128: NAME SIDE CHANNELS"""

import sys
import time
from collections.abc import Callable

import numpy as np

ALPHA, SIGMA = 34.0, 4.0
SECONDS = 2


def on_jax(distort: Callable, images: np.ndarray) -> Callable:
    import jax

    @jax.jit
    def batch(step, images):
        keys = jax.random.split(jax.random.key(step), len(images))
        return jax.vmap(lambda key, image: distort(key, image, ALPHA, SIGMA))(keys, images)

    on_device = jax.device_put(images)
    return lambda step: batch(step, on_device).block_until_ready()


def on_torch(distort: Callable, images: np.ndarray) -> Callable:
    import torch
    from pytorch_by_hand import DEVICE

    on_device = torch.tensor(images, device=DEVICE).permute(0, 3, 1, 2).contiguous()
    return lambda step: distort(on_device)[0, 0, 0, 0].item()


def warpsweep(images: np.ndarray) -> Callable:
    from warpsweep.augment import elastic

    return on_jax(elastic, images)


def dm_pix(images: np.ndarray) -> Callable:
    from dm_pix import elastic_deformation

    return on_jax(elastic_deformation, images)


def pytorch(images: np.ndarray) -> Callable:
    from pytorch_by_hand import Elastic

    return on_torch(Elastic(images.shape[1], ALPHA, SIGMA), images)


def kornia(images: np.ndarray) -> Callable:
    from kornia.augmentation import RandomElasticTransform

    alpha = ALPHA * 2 / images.shape[1]  # Its unit is half the image.
    return on_torch(RandomElasticTransform((25, 25), (SIGMA,) * 2, (alpha,) * 2, p=1), images)


def scipy(images: np.ndarray) -> Callable:
    from scipy.ndimage import gaussian_filter, map_coordinates

    rng, grid = np.random.default_rng(0), np.indices(images.shape[1:3])

    def distort(image: np.ndarray) -> list[np.ndarray]:
        noise = rng.uniform(-1, 1, grid.shape)
        source = grid + ALPHA * gaussian_filter(noise, (0, SIGMA, SIGMA), mode="constant")
        return [map_coordinates(plane, source, order=1) for plane in image.transpose(2, 0, 1)]

    return lambda step: list(map(distort, images))


def main() -> None:
    name, side, channels = sys.argv[1], *map(int, sys.argv[2:])
    images = np.random.default_rng(0).random((128, side, side, channels), np.float32)
    distort = globals()[name](images)
    distort(0)
    start, steps = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < SECONDS:
        distort(steps := steps + 1)
    print(steps * len(images) / seconds)


if __name__ == "__main__":
    main()
