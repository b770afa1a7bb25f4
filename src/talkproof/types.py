"""Type aliases for the arrays that pass between packages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
ImageArray = NDArray[Any]
"""8-bit grayscale (height, width) or RGB (height, width, 3), single or stacked over time."""
