"""Read labels as dates or times of day, whichever of them comes first and however each is spelt."""

from functools import reduce
from typing import Any

from spikecore.core.extras import optional_module
from spikecore.loading.choosing import Unusable

_CLOCK = r"\b(?P<hour>[012]?\d)(?P<rest>(?::[0-5]\d){2}(?:\.\d+)?|:[0-5]\d|(?= ?[AP]M)) ?(?P<half>[AP]M)?"
_MONTH = r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\b"
_CLEAR = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %Y")
# These place a label in time without making it a date. A month's name and two digits are its day unless hyphened.
_PARTIAL = ("%b-%y", "%d %b", "%b %d", "%b", "%m %Y")


def as_times(dim: str, texts: Any) -> tuple[Any, bool] | None:
    """The labels' times, and whether they are whole dates. None unless all are times."""
    pd = optional_module("pandas", "CSV files")

    def parsed(days: Any, *formats: str) -> Any:
        readings = (pd.to_datetime(days, format=form, errors="coerce", utc=True) for form in formats)
        return reduce(pd.Series.combine_first, readings)

    if texts.str.match(r"\d{4}([-/.]\d\d?){2}").all() and not (times := parsed(texts, "ISO8601")).hasnans:
        return times, True
    parts = texts.str.extract(rf"(?is)^(?P<day>.*?)[ ,]*(?:{_CLOCK})?$").fillna("")
    hours = pd.to_numeric(parts.hour).fillna(0)
    hours = hours.where(parts.half == "", hours % 12 + 12 * (parts.half.str.upper() == "PM"))
    rests = parts.rest.map(lambda rest: f"0{rest}{':00' * (2 - rest.count(':'))}")
    clock = pd.to_timedelta(hours, "h") + pd.to_timedelta(rests)
    if (parts.day == "").all():
        return clock, False
    # Codes such as 1.2.10 and 01-02-03 are no dates.
    named = parts.day.mask(parts.day.str.fullmatch(r"\d\d?-\d\d?-\d\d|\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d|\d\d?\.\d{4}"))
    named = named.str.replace(_MONTH, r"\1", regex=True)
    days = named.str.replace(r"[-/., ]+", " ", regex=True)
    orders = ["%d %m"] if named.str.contains(r"^\d+\.\d+\.").any() else ["%d %m", "%m %d"]  # Dots put the day first.
    readings = [parsed(days, *_CLEAR, f"{order} %Y", f"{order} %y") + clock for order in orders]
    if whole := [times for times in readings if not times.hasnans]:
        if (differs := whole[0] != whole[-1]).any():
            unclear = texts[differs].iloc[0]
            raise Unusable(
                f"has the date {unclear!r} in column {dim!r}, with the day or the month first; write YYYY-MM-DD"
            )
        return whole[0], True
    partial = (parsed(named if "-" in form else days, form) + clock for form in _PARTIAL)
    return next(((times, False) for times in partial if not times.hasnans), None)
