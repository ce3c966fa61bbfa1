"""How the values of a profile are written."""

from bqkeep.web.formatting import number


def figure(value: object) -> str:
    """A statistic of any type."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return number(value) if value is None or isinstance(value, int) else str(value)


FILTERS = (figure,)
