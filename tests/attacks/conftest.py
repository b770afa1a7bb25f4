import pytest

from talkproof.attacks.photos import Photo


@pytest.fixture(scope="package")
def target_photo(grid):
    return Photo.from_clip(grid / "s23/priazn.mpg")


@pytest.fixture(scope="package")
def driving_clip(grid):
    return grid / "s1/bbaf2n.mp4"
