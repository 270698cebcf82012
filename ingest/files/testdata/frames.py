"""Writes generated events and items into a folder, in each form that pandas saves."""

import datetime
import decimal
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd


def main(folder: Path) -> None:
    """Writes NAME.events and NAME.items for each form."""
    rng = np.random.default_rng(7)
    n, m = 1500, 60
    seconds = pd.to_datetime(1_700_000_000 + rng.integers(0, 86_400, n), unit="s")
    events = pd.DataFrame(
        {
            "user": rng.integers(0, 40, n).astype("uint64") + np.uint64(2**63),
            "item": rng.integers(1, m + 1, n).astype("int16"),
            "action": pd.Categorical(rng.choice(["view", "rate"], n)),
            "value": np.where(rng.random(n) < 0.3, np.nan, rng.random(n) * 5).astype("float32"),
            "time": seconds,
        }
    )
    genres = ["Noir", "Crime, true", "Sci|Fi", "Café"]
    items = pd.DataFrame(
        {
            "title": [f'Part {i}, "cut"' for i in range(m)],
            "published": [datetime.date(2023, 1, 1) + datetime.timedelta(i) for i in range(m)],
            "hidden": rng.random(m) < 0.5,
            "year": [None if i % 7 == 0 else 1990 + i for i in range(m)],
            "owner": pd.array([None if i == 3 else 2**60 + i for i in range(m)], dtype="Int64"),
            "spread": (rng.random(m) * 10.0 ** rng.integers(-8, 20, m)).astype("float32"),
            "half": (rng.integers(-9, 9, m) / 4).astype("float16"),
            "price": [decimal.Decimal(i * 37 - 40).scaleb(-2) for i in range(m)],
            "key": [uuid.UUID(int=i * 7919**9) for i in range(m)],
            "topic": pd.Categorical([None if i % 5 == 0 else genres[i % 4] for i in range(m)]),
            "nothing": [None] * m,
            "genres": [None if i == 9 else genres[: i % 5] for i in range(m)],
            "embedding": [None if i == 4 else (rng.integers(-99, 99, 3) / 8).astype("float32") for i in range(m)],
            "quality": rng.random(m),
        },
        index=pd.RangeIndex(1, m + 1, name="item"),
    )
    for name, compression in {"csv": None, "gz": "gzip"}.items():
        events.to_csv(folder / f"{name}.events", compression=compression)
        items.to_csv(folder / f"{name}.items", compression=compression)
    forms: dict[str, tuple[pd.DatetimeIndex, dict[str, object]]] = {
        "default": (seconds, {}),
        "s": (seconds.as_unit("s"), {"compression": "gzip", "row_group_size": 37}),
        "ms": (seconds.as_unit("ms").tz_localize("UTC"), {"compression": "zstd", "index": True}),
        "us": (seconds.as_unit("us").tz_localize("UTC").tz_convert("Asia/Kolkata"), {"data_page_version": "2.0"}),
        "ns": (seconds.as_unit("ns"), {"compression": "lz4", "use_dictionary": False}),
        "int96": (seconds.as_unit("ns"), {"compression": "brotli", "use_deprecated_int96_timestamps": True}),
    }
    for name, (times, options) in forms.items():
        events.assign(time=times).to_parquet(folder / f"{name}.events", **options)
        items.to_parquet(folder / f"{name}.items", **options)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
