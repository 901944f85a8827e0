import struct

import numpy as np
import pytest

from warpsweep.data.pixels import Encoded, read_image


@pytest.mark.parametrize(
    ("bits", "greys"),
    [(1, [0, 255]), (4, [0, 255]), (8, [0, 255]), (4, range(16)), (8, range(256)), (4, [9, 200])],
)
def test_a_grey_palette_is_heeded_at_every_depth(bits, greys):
    indices = np.random.default_rng(0).integers(0, len(greys), (8, 32, 1), np.uint8)
    rows = np.packbits(np.unpackbits(indices[::-1], axis=2)[..., -bits:]).tobytes()
    palette = b"".join(bytes([grey, grey, grey, 0]) for grey in greys)
    header = struct.pack(
        "<2s8xIIiiHH16xI4x", b"BM", 54 + len(palette), 40, 32, 8, 1, bits, len(greys)
    )
    image = read_image(Encoded("grey.bmp", header + palette + rows), 32)
    np.testing.assert_array_equal(image.convert("L"), np.array(greys)[indices[..., 0]])
