import pytest
from helpers import ROOT


@pytest.fixture
def shared():
    """Other people's data, which cannot be kept in the project. It sits beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the outside data sets are not in ../shared")
    return folder
