"""Train models on generated data, and record what their trainers predict.

Usage: train.py lightgbm|xgboost FOLDER

Each model is NAME.model. Beside it is NAME.want, with rows, their scores and the
contributions of the first few, or NAME.refused, with words that the refusal must
hold. The trainer's version goes to standard output.
"""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Params = dict[str, Any]
RANDOM = np.random.default_rng(7)
NUMBERS = ["likes", "source.similar", "sparse", "whole"]
GROUPS = [20] * 40
EXPLAINED = 50  # rows
OLD_XGBOOST = ("2.", "3.0.")


def frame(rows: int, categories: bool = False) -> pd.DataFrame:
    x = pd.DataFrame(RANDOM.normal(size=(rows, 4)) * [1, 1e4, 1, 1], columns=NUMBERS)
    x.loc[RANDOM.random(rows) < 0.4, "sparse"] = 0
    x["code"] = RANDOM.integers(0, 70, rows).astype(float)
    for name in ("likes", "sparse", "code"):  # the others have gaps only when scored
        x.loc[RANDOM.random(rows) < 0.1, name] = np.nan
    if categories:
        countries = ["us", "in", "br", "de", "a,b", None]
        x.insert(0, "user.country", pd.Categorical(RANDOM.choice(np.array(countries), rows), countries[:-1]))
        x["constant"] = pd.Categorical(["same"] * rows)
        x["author"] = pd.Categorical(RANDOM.choice([3, 10, 500, 77_000], rows))
    return x


def target(x: pd.DataFrame, kind: str = "real") -> Any:
    y = x.likes.fillna(2) + x["source.similar"] / 1e4 * x.whole + np.sign(x["sparse"].fillna(-1))
    y += 2 * (x.code.fillna(0) % 3 == 0) + RANDOM.normal(size=len(x)) / 4
    if "author" in x:
        y += 2 * x["user.country"].isin(["in", "a,b"]) - 2 * (x.author == 500)
    return {
        "real": y,
        "positive": np.exp(y / 3),
        "binary": (y > 1.5).astype(int),
        "share": 1 / (1 + np.exp(-y)),
        "grade": y.clip(0, 3).astype(int),
    }[kind]


def probes(x: pd.DataFrame, splits: Iterable[tuple[str, float]]) -> pd.DataFrame:
    """Return new rows, most with values on a threshold or as near to one as can be."""
    rows = frame(1500, "author" in x)
    tiny = float(np.float32(1e-35))
    values = {name: [np.nan, 0.0, -0.0, tiny, -tiny, 1e-36, -1e-36, 3e38, -3e38] for name in NUMBERS}
    values["code"] = [np.nan, -1, -0.5, 0.5, 2.9999999999, 3.5, 31, 32, 69, 70, 96, 5000, 1e9]
    for name, threshold in splits:
        if name in values and abs(threshold) < 1e30:
            below = float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))
            for t in (threshold, (below + float(np.float32(threshold))) / 2):
                values[name] += [t, np.nextafter(t, -np.inf), np.nextafter(t, np.inf)]
    for name, edges in values.items():
        for share, pool in ((0.5, edges), (0.15, edges[:13])):
            chosen = RANDOM.random(len(rows)) < share
            rows.loc[chosen, name] = RANDOM.choice(pool, chosen.sum())
    return rows


def record(path: Path, rows: pd.DataFrame, scores: Any, contributions: Any) -> None:
    columns = [[None if pd.isna(v) else v for v in rows[name].tolist()] for name in rows]
    want = {"columns": columns, "scores": scores.tolist(), "contributions": contributions.tolist()}
    path.with_suffix(".want").write_text(json.dumps(want))


def train_lightgbm(folder: Path) -> None:
    import lightgbm

    print(lightgbm.__version__)

    def fit(name: str, x: pd.DataFrame, kind: str, params: Params, codes: bool = False) -> tuple[Any, Path]:
        data = lightgbm.Dataset(x, target(x, kind), group=GROUPS, categorical_feature=["code"] if codes else "auto")
        base = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 2, "min_data_per_group": 5, "cat_smooth": 1}
        valid = None
        if "early_stopping_round" in params:
            held = frame(200)
            valid = [data.create_valid(held, target(held, kind))]
        booster = lightgbm.train(base | params, data, 25, valid_sets=valid)
        booster.save_model(path := folder / f"{name}.model")
        return booster, path

    def case(name: str, kind: str = "real", codes: bool = False, pandas: bool = False, **params: Any) -> None:
        x = frame(800, pandas)
        booster, path = fit(name, x, kind, params, codes)
        nodes = booster.trees_to_dataframe().query("decision_type == '<='")
        rows = probes(x, zip(nodes.split_feature, nodes.threshold, strict=True))
        if pandas:
            rows["user.country"] = rows["user.country"].cat.rename_categories({"de": "unseen"})
            rows["author"] = rows["author"].cat.rename_categories({10: 1})
        contributions = booster.predict(rows[:EXPLAINED], pred_contrib=True, num_threads=1)
        if params.get("boosting") == "rf":  # LightGBM averages a forest's scores, but not its contributions
            contributions /= booster.num_trees()
        record(path, rows, booster.predict(rows, num_threads=1), contributions)

    def refused(name: str, words: str, x: pd.DataFrame, codes: bool = False, **params: Any) -> None:
        fit(name, x, "grade", params, codes)[1].with_suffix(".refused").write_text(words)

    boosters: dict[str, Params] = {
        "gbdt": {},
        "dart": {"drop_rate": 0.4},
        "rf": {"bagging_freq": 1, "bagging_fraction": 0.6},
    }
    for kind, objectives in {
        "real": "regression regression_l1 huber fair quantile mape",
        "positive": "poisson gamma tweedie",
        "share": "cross_entropy cross_entropy_lambda",
        "binary": "binary",
        "grade": "lambdarank rank_xendcg",
    }.items():
        for objective in objectives.split():
            for boosting, params in boosters.items():
                case(f"{objective}_{boosting}", kind, objective=objective, boosting=boosting, num_leaves=12, **params)
    case("monotone", monotone_constraints=[1, 0, 0, 0, 0])
    for objective in ("regression_l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"):
        case(f"sqrt_{objective}", "positive", objective=objective, reg_sqrt=True, num_leaves=4)
    case("sqrt", reg_sqrt=True)
    case("sigmoid", "binary", objective="binary", sigmoid=0.7, codes=True)
    case("custom", objective=lambda p, data: (p - data.get_label(), np.ones_like(p)))
    case("stumps", num_leaves=2)
    case("leaves_64", num_leaves=64)
    case("leaves_255", num_leaves=255, codes=True)
    case("no_split", min_gain_to_split=1e12)
    case("zero_as_missing", zero_as_missing=True, codes=True)
    case("no_missing", use_missing=False, codes=True)
    case("one_hot", codes=True, max_cat_to_onehot=100)
    case("early_stop", learning_rate=0.9, early_stopping_round=3)
    case("pandas", pandas=True)

    refused("multiclass", "multiclass", frame(800), objective="multiclass", num_class=4)
    refused("linear", "linear_tree", frame(800), linear_tree=True)
    ordered = frame(800, True)
    ordered["author"] = ordered.author.cat.as_ordered()
    refused("ordered", "pandas_categorical", ordered)
    swapped = frame(800).assign(author=pd.Categorical(np.arange(800) % 80 * 10), **{"user.country": 0})
    refused("swapped_categoricals", "pandas_categorical", swapped, codes=True)
    refused("other_categoricals", "pandas_categorical", frame(800, True), codes=True)


def train_xgboost(folder: Path) -> None:
    import xgboost

    print(xgboost.__version__)
    xgboost.set_config(verbosity=0)  # some of what users still train is deprecated
    lists_categories = not xgboost.__version__.startswith(OLD_XGBOOST)

    def splits(booster: Any) -> list[tuple[str, float]]:
        learner = json.loads(booster.save_raw("json"))["learner"]
        model = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
        return [
            (learner["feature_names"][feature], float(np.float32(condition)))
            for tree in model["trees"]
            for feature, condition, left in zip(
                tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True
            )
            if left != -1
        ]

    def matrix(x: pd.DataFrame, codes: bool, y: Any = None) -> Any:
        if codes:
            types = ["c" if name == "code" else "q" for name in x]
            return xgboost.DMatrix(
                x.to_numpy(), y, feature_names=list(x), feature_types=types, enable_categorical=True, nthread=1
            )
        return xgboost.DMatrix(x, y, enable_categorical=True, nthread=1)

    def case(name: str, kind: str = "real", codes: bool = False, pandas: bool = False, **params: Any) -> None:
        x = frame(800, pandas)
        data = matrix(x, codes, y := target(x, kind))
        if name.startswith("rank"):
            data.set_group(GROUPS)
        if name.startswith("survival_aft"):
            data.set_info(label_lower_bound=y, label_upper_bound=y)
        stop = {}
        if name == "early_stop":
            held = frame(200)
            stop = {"evals": [(matrix(held, False, target(held)), "held")], "early_stopping_rounds": 3}
        booster = xgboost.train({"nthread": 1} | params, data, 20, verbose_eval=False, **stop)
        (path := folder / f"{name}.model").write_bytes(booster.save_raw("json"))
        rows = probes(x, splits(booster))
        contributions = booster.predict(matrix(rows[:EXPLAINED], codes), pred_contribs=True)
        record(path, rows, booster.predict(matrix(rows, codes)), contributions)

    def refused(name: str, words: str, x: pd.DataFrame, y: Any, form: str = "json", **params: Any) -> None:
        booster = xgboost.train({"nthread": 1} | params, matrix(x, False, y), 2)
        (folder / f"{name}.model").write_bytes(booster.save_raw(form))
        (folder / f"{name}.refused").write_text(words)

    def objectives() -> list[str]:
        """Return every objective that this XGBoost has, which it lists on being asked for another."""
        try:
            xgboost.train({"objective": "?"}, matrix(frame(9), False, np.zeros(9)), 1)
        except xgboost.core.XGBoostError as error:
            if found := re.findall(r"Objective candidate: (\S+)", str(error)):
                return found
        raise RuntimeError("XGBoost did not list its objectives")

    boosters: dict[str, Params] = {
        "gbtree": {},
        "dart": {"booster": "dart", "rate_drop": 0.4},
        "forest": {"num_parallel_tree": 2, "subsample": 0.6},
    }
    kinds = {"binary": "binary", "rank": "binary", "reg:logistic": "share", "reg:squarederror": "real"}
    needs: dict[str, Params] = {
        "reg:quantileerror": {"quantile_alpha": 0.8},
        "reg:expectileerror": {"expectile_alpha": 0.8},
    }
    no_forests = ("reg:absoluteerror", "reg:quantileerror") if xgboost.__version__.startswith(OLD_XGBOOST) else ()
    for objective in objectives():
        family = objective.partition(":")[0]
        if family == "multi":
            continue
        kind = kinds.get(objective, kinds.get(family, "positive"))
        for booster, params in boosters.items():
            if booster == "forest" and objective in no_forests:
                continue
            name = f"{objective.replace(':', '_')}_{booster}"
            case(name, kind, objective=objective, max_depth=4, **params, **needs.get(objective, {}))
    case("rank_unbiased", "binary", objective="rank:ndcg", lambdarank_unbiased=True, lambdarank_pair_method="topk")
    case("rank_grades", "grade", objective="rank:ndcg")
    case("base_score", "binary", objective="binary:logistic", base_score=0.9999)
    case("deep", max_depth=12)
    case("pruned", tree_method="exact", gamma=8)
    case("no_split", gamma=1e12)
    case("dropout", rate_drop=0.4, normalize_type="forest")  # newer versions drop trees without booster="dart"
    case("dart_forest", codes=True, booster="dart", rate_drop=0.4, num_parallel_tree=2)
    case("partition", codes=True)
    case("one_hot", codes=True, max_cat_to_onehot=100)
    case("early_stop", eta=1)

    x, held = frame(800), frame(200)
    for booster, params in boosters.items():
        estimator = xgboost.XGBRegressor(n_estimators=50, learning_rate=1, early_stopping_rounds=3, n_jobs=1, **params)
        estimator.fit(x, target(x), eval_set=[(held, target(held))], verbose=False)
        estimator.__dict__["_estimator_type"] = "regressor"  # XGBoost 2 expects what scikit-learn dropped
        estimator.save_model(saved := folder / f"estimator_{booster}.json")
        rows = probes(x, splits(estimator.get_booster()))
        contributions = estimator.get_booster().predict(
            matrix(rows[:EXPLAINED], False), pred_contribs=True, iteration_range=(0, estimator.best_iteration + 1)
        )
        record(saved.rename(saved.with_suffix(".model")), rows, estimator.predict(rows), contributions)

    y = target(x, "grade")
    refused("multiclass", "multiclass", x, y, objective="multi:softprob", num_class=4)
    refused("linear", "gblinear", x, y, booster="gblinear")
    refused("binary_format", "UBJSON", x, y, form="ubj")
    refused("vector", "vector leaves", x, np.c_[y, y], multi_strategy="multi_output_tree")
    for objective, params in needs.items():
        if objective in objectives():
            levels: Params = {name: [0.2, 0.8] for name in params}
            refused(f"several_{objective[4:]}", "several targets", x, y, objective=objective, **levels)
    if lists_categories:
        case("pandas", pandas=True)
        refused("accents", "not ASCII", x.assign(city=pd.Categorical(["éa", "ø"] * 400)), y)


def main() -> None:
    {"lightgbm": train_lightgbm, "xgboost": train_xgboost}[sys.argv[1]](Path(sys.argv[2]))


if __name__ == "__main__":
    main()
