import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from talkproof.attacks.warp import triangulate_points, warp_triangles


@given(st.integers(-12, 12), st.integers(-12, 12))
def test_warp_moves_vertex_and_preserves_exterior(x, y):
    image = np.zeros((100, 100, 3), np.uint8)
    image[48:53, 48:53] = image[:5] = 255
    source = np.array([[50, 50], [20, 20], [80, 20], [80, 80], [20, 80]], float)
    target = source + np.outer([1, 0, 0, 0, 0], [x, y])
    warped = warp_triangles(image, source, target, triangulate_points(source))
    assert warped[50 + y, 50 + x].min() == 255
    assert np.array_equal(warped[:19], image[:19])
