"""No public name, parameter, flag, JSON key or finding code comes or goes unnoticed."""

from surface import LISTING, entries


def test_the_surface_is_as_listed():
    listed, found = set(LISTING.read_text(encoding="utf-8").splitlines()), entries()
    assert not sorted(listed - found), "These were promised, and are gone."
    assert not sorted(found - listed), "These would be kept for good. Hide them, or list them with `make surface`."
