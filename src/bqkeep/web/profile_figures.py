"""How the pages write the values of a profile."""

from bqkeep.model.profile_figures import Bar, bars, computed, exact
from bqkeep.model.profiles import KEPT_CHARACTERS, TEXT, TIME, FieldProfile, Value


def figure(value: Value, field: FieldProfile | None = None) -> str:
    """A value of `field`, in full, as far as it was kept."""
    text = exact(value)
    if field and field.kind == TIME:
        return text.replace("T", " ").removesuffix("Z")
    if field and field.kind == TEXT:
        may_be_cut = field.lengths and len(text) == KEPT_CHARACTERS < field.lengths.max
        return f"{text}…" if may_be_cut else text or "(empty)"
    return text


def bar_range(bar: Bar, field: FieldProfile) -> list[str]:
    """In the pieces between which a line may break."""
    low = figure(bar.low, field)
    if bar.high is None:
        return [low]
    until = "to" if bar.includes_high else "to before" if field.kind == TIME else "to under"
    return [low, f"{until} {figure(bar.high, field)}"]


FILTERS = (bar_range, bars, computed, figure)
