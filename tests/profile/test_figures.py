"""What is shown of a profile, held to the values that went in. Each case is made from its seed."""

import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from msgspec import convert

from bqkeep.model.jsonable import jsonable
from bqkeep.model.profile_figures import bars, computed, exact
from bqkeep.model.profiles import FieldProfile
from tests.profile.test_statistics import PARSERS, of_texts

START = datetime(2019, 2, 27, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")

# Each gives the text of the nth value of an evenly spaced series, by a stride of k.
SERIES = {
    "integers": ("INT64", lambda n, k: str(-50 + n * k)),
    "large ids": ("INT64", lambda n, k: str(2**63 - 1 - n * k)),
    "cents": ("NUMERIC", lambda n, k: str(Decimal("999.99") + Decimal("0.01") * n * k)),
    "specks": ("BIGNUMERIC", lambda n, k: f"{n * k}E-38"),
    "whole doubles": ("FLOAT64", lambda n, k: repr(2000.0 + n * k)),
    "tenths": ("FLOAT64", lambda n, k: repr(0.1 * n * k)),
    "thirds": ("FLOAT64", lambda n, k: repr(n * k / 3e30)),
    "days": ("DATE", lambda n, k: str(START.date() + timedelta(n * k))),
    "months": ("DATE", lambda n, k: str(date(1000 + n * k // 12, 1 + n * k % 12, 1))),
    "minutes": ("TIME", lambda n, k: str((START + timedelta(seconds=n * k * 6)).time())),
    "hours": ("DATETIME", lambda n, k: (START + timedelta(hours=n * k)).isoformat()[:19]),
    "midnights": ("TIMESTAMP", lambda n, k: (START.replace(tzinfo=BERLIN) + timedelta(n * k)).isoformat()),
}


def value_of(kind, text):
    if kind == "TIMESTAMP":
        return datetime.fromisoformat(text).astimezone(UTC)
    return PARSERS[kind](text)


def assert_true_counts(kind, texts, field):
    """Whoever reads a bar's range as it is printed, and counts, gets the bar's count."""
    values = [value_of(kind, text) for text in texts]
    assert (value_of(kind, exact(field.min)), value_of(kind, exact(field.max))) == (min(values), max(values))
    for bar in bars(field):
        low, high = (value_of(kind, exact(bar.low if end is None else end)) for end in (bar.low, bar.high))
        closed = bar.includes_high or bar.high is None
        assert bar.count == sum(low <= value < high or (closed and value == high) for value in values)
    assert sum(bar.count for bar in bars(field)) == len(values)
    assert len(field.histogram) <= 20


@pytest.mark.parametrize("series", SERIES)
def test_flat_data_is_flat_whatever_its_length_and_stride(series):
    (kind, nth), rng = SERIES[series], random.Random(series)
    for length in (1, 2, *range(19, 24), 41, *rng.sample(range(3, 120), 8), rng.randrange(400, 1000)):
        stride = rng.choice((1, 1, 3, 7))
        texts = [nth(n, stride) for n in range(length)] * rng.randint(1, 2)
        field = of_texts(kind, *texts)
        assert {bar.height for bar in bars(field)} == {1}, (length, stride)
        assert len(field.histogram) >= min(length, 7)
        assert_true_counts(kind, texts, field)


@pytest.mark.parametrize("series", SERIES)
def test_uneven_data_has_true_counts(series):
    (kind, nth), rng = SERIES[series], random.Random(series)
    for _ in range(15):
        most = rng.choice((5, 30, 1000))
        texts = [nth(int(rng.random() ** 2 * most), 3) for _ in range(rng.randint(1, 60))]
        assert_true_counts(kind, texts, of_texts(kind, *texts))


@pytest.mark.parametrize("series", ["integers", "cents", "whole doubles", "days", "minutes", "hours"])
def test_a_gap_shows_and_leaves_the_rest_flat(series):
    kind, nth = SERIES[series]
    heights = [bar.height for bar in bars(of_texts(kind, *(nth(n, 5) for n in range(47) if n != 20)))]
    assert sorted(heights)[1:] == [1] * 19
    assert min(heights) < 1


@pytest.mark.parametrize("series", ["integers", "days"])
def test_a_profile_from_before_steps_opens_and_is_flat(series):
    kind, nth = SERIES[series]
    document = jsonable(of_texts(kind, *(nth(n, 1) for n in range(21))))
    read = int if kind == "INT64" else str
    document["histogram"] = [
        {"low": read(nth(n, 1)), "high": read(nth(min(n + 1, 20), 1)), "count": 2 - n // 20}
        for n in range(0, 21, 2)
    ]
    assert [bar.height for bar in bars(convert(document, FieldProfile))] == [1] * 11


@pytest.mark.parametrize("kind", ["INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC"])
def test_a_mean_or_median_is_the_true_one_or_says_that_it_is_close(kind):
    rng = random.Random(kind)
    exponents = {"INT64": (0, 0), "FLOAT64": (-300, 280), "NUMERIC": (-9, 5), "BIGNUMERIC": (-38, 15)}[kind]
    for _ in range(300):
        base, exponent = rng.randrange(10 ** rng.randint(1, 18)), rng.randint(*exponents)
        numbers = [Decimal(base + rng.randrange(10 ** rng.randint(1, 6))).scaleb(exponent) for _ in range(3)]
        texts = [repr(float(one)) if kind == "FLOAT64" else f"{one:f}" for one in numbers]
        field, true = of_texts(kind, *texts), sorted(map(Fraction, texts))
        for stored, wanted in ((field.mean, sum(true) / 3), (field.box.median, true[1])):
            shown = computed(stored, field)
            assert re.fullmatch(r"≈?[0-9.e+-]+", shown)
            error, noise = abs(Fraction(shown.lstrip("≈")) - wanted), wanted / 10**15
            if shown.startswith("≈"):
                assert error <= min(wanted / 10**5, (true[2] - true[0]) / 1000) + noise
            else:
                assert error <= (noise if kind == "FLOAT64" else 0), (texts, shown)
