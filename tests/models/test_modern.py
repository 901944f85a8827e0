import jax
import numpy as np
import pytest
from flax import linen as nn
from scipy.ndimage import gaussian_filter

from warpsweep.models import ModernCNN
from warpsweep.models.whitening import PatchWhitening

KEY = jax.random.key(0)


def smooth_images(*shape):
    noise = np.random.default_rng(0).normal(size=shape)
    return (5 * gaussian_filter(noise, (0, 0.6, 0.6, 0.4)) + 2).astype(np.float32)


def stock_logits(variables, x, patch, stride):
    """In training mode, from XLA's own convolution and pooling."""

    def conv(x, kernel, stride=1, padding="SAME"):
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)

    def norm(x, name):
        return nn.gelu(nn.standardize(x, (0, 1, 2), epsilon=1e-5) + params[name]["bias"])

    params, fitted = variables["params"], variables["frozen"]["whitening"]["projection"]
    edges = jax.lax.padtype_to_pads(x.shape[1:3], (patch,) * 2, (stride,) * 2, "SAME")
    x = conv(np.pad(x, [(0, 0), *edges, (0, 0)], "edge"), fitted["kernel"], stride, "VALID")
    x = nn.gelu(x + fitted["bias"])
    for group in (1, 2):
        x = conv(x, params[f"conv{group}a"]["kernel"])
        x = nn.max_pool(x, (2, 2), (2, 2)) if group == 2 or stride == 1 else x
        x = norm(x, f"norm{group}a")
        x = norm(conv(x, params[f"conv{group}b"]["kernel"]), f"norm{group}b")
    return x.max((1, 2)) / 4 @ params["output"]["kernel"] + params["output"]["bias"]


@pytest.mark.parametrize(("patch", "stride"), [(4, 2), (2, 1), (3, 3)])
def test_the_net_equals_its_formula(patch, stride):
    net, images = ModernCNN(3, (8, 16), patch, stride), smooth_images(6, 13, 20, 2)
    variables = jax.jit(lambda: net.init(KEY, images, train=False))()
    rng = np.random.default_rng(0)
    variables["params"] = jax.tree.map(
        lambda array: array + rng.normal(0, 0.2, array.shape), variables["params"]
    )
    logits, _ = jax.jit(
        lambda: net.apply(variables, images, train=True, rngs=KEY, mutable="batch_stats")
    )()
    np.testing.assert_allclose(logits, stock_logits(variables, images, patch, stride), atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 300, 3), (28, 28, 1), (225, 97, 4)])
def test_any_image_size_gives_logits(shape):
    images = np.zeros((2, *shape), np.float32)
    logits, _ = jax.eval_shape(lambda: ModernCNN(7).init_with_output(KEY, images, train=False))
    assert logits.shape == (2, 7)


def test_a_widening_layer_starts_by_passing_its_input_on():
    init = jax.jit(lambda: ModernCNN(3, (8, 64)).init(KEY, smooth_images(2, 8, 8, 1), train=False))
    kernel = np.array(init()["params"]["conv2a"]["kernel"])
    assert kernel[..., 8:].std() == pytest.approx((27 * 8) ** -0.5, rel=0.05)
    kernel[1, 1, :, :8] -= np.eye(8)
    assert not kernel[..., :8].any()


def whitened(images, components):
    layer = PatchWhitening(2, 2, components)
    out, _ = layer.init_with_output(KEY, images)
    return out.reshape(-1, out.shape[-1])


def test_whitening_gives_the_leading_components_in_both_signs():
    images = smooth_images(50, 8, 8, 3)
    ours, negatives = np.split(whitened(images, components=5), 2, axis=1)
    patches = images.reshape(50, 4, 2, 4, 2, 3).transpose(0, 1, 3, 2, 4, 5).reshape(-1, 12)
    leading = np.linalg.svd(patches - patches.mean(0), full_matrices=False)[0][:, :5]
    np.testing.assert_allclose(abs(ours), abs(leading) * len(patches) ** 0.5, atol=0.01)
    np.testing.assert_allclose(negatives, -ours, atol=1e-6)


def test_blank_images_whiten_to_numbers():
    assert np.isfinite(whitened(np.zeros((3, 4, 4, 1), np.float32), components=4)).all()
