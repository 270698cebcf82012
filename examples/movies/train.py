"""Train a LightGBM ranker on the rows that `winnow replay --rows` wrote for feed.yaml."""

import argparse
from pathlib import Path

import lightgbm as lgb
import pandas as pd

# Columns of feed.yaml. All-time totals are left out: they only grow, so a split on one goes stale.
# The model may not lower a score as one of RISING goes up, which keeps it from fitting noise.
RISING = ["formula", "alike", "taste", "genre_share", "mean_rating", "liked_1y", "liked_3y", "rated_90d"]
FREE = ["freshness", "user_liked", "user_rated_30d"]

# Callers can choose the id of a live request, so it does not tell requests apart by itself.
REQUEST = ["request_id", "user", "time"]

ROUNDS = 80
PARAMS = {
    "objective": "lambdarank",
    "monotone_constraints": [1] * len(RISING) + [0] * len(FREE),
    "learning_rate": 0.12,
    "num_leaves": 24,
    "extra_trees": True,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "lambda_l2": 10,
    # The same rows give the same model.
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


def train(rows: pd.DataFrame) -> lgb.Booster:
    """Fit a ranker to rows in which each request's candidates are together."""
    # A request with no relevant candidate says nothing about order.
    rows = rows[rows.groupby(REQUEST)["label"].transform("max") > 0]
    sizes = rows.groupby(REQUEST, sort=False).size()
    return lgb.train(PARAMS, lgb.Dataset(rows[RISING + FREE], rows["label"], group=sizes), ROUNDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="the Parquet file to read")
    parser.add_argument("model", type=Path, help="the model file to write")
    args = parser.parse_args()

    booster = train(pd.read_parquet(args.rows, columns=[*REQUEST, "label", *RISING, *FREE]))
    # A server may be watching the file, and must never see half of it.
    draft = args.model.with_name(args.model.name + ".tmp")
    booster.save_model(draft)
    draft.replace(args.model)


if __name__ == "__main__":
    main()
