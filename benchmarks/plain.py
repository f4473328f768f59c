"""The baseline: the paper's study as an analyst would write it in pandas and scikit-learn.

It keeps no hand-offs, checks nothing, and makes no list or report. It reads a directory from `tillwise simulate`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

Z = np.linspace(0, 0.95, 20)


def read_sales(directory: Path) -> pd.DataFrame:
    months = [pd.read_csv(path, dtype={"card": str}, parse_dates=["sold_at"]) for path in directory.glob("sales/*.csv")]
    return pd.concat(months).dropna(subset="card").merge(pd.read_csv(directory / "products.csv"), on="product")


def build_profile(lines: pd.DataFrame, focus: pd.Index) -> pd.DataFrame:
    receipts = lines[lines.amount > 0].drop_duplicates("receipt").sort_values("sold_at")
    receipts["ago"] = (lines.sold_at.max() - receipts.sold_at).dt.days
    receipts["weekend"] = receipts.sold_at.dt.weekday > 4
    by_customer = receipts.set_index("card").groupby("card")
    x = by_customer.agg(ago=("ago", "last"), visits=("ago", "size"), weekends=("weekend", "sum"))
    x["ago_before"] = by_customer.ago.nth(-2).reindex(x.index, fill_value=92)
    x = x.join(lines.groupby("card")[["amount", "quantity"]].sum())
    x["rank"] = x.ago.le(5).astype(int) + x.visits.ge(7) + x.amount.rank(pct=True).gt(0.7)
    x = x.join(x[["amount", "quantity", "weekends"]].div(x.visits, axis=0).add_suffix("_per_visit"))

    category_sums = lines.groupby(["card", "category"])[["amount", "quantity"]].sum().reset_index("category")
    share = category_sums.groupby("category").amount.sum().sort_values(ascending=False) / category_sums.amount.sum()
    grade = pd.cut(share.cumsum().shift(fill_value=0), [0, 0.75, 0.9, 2], right=False, labels=list("abc"))
    x["similarity"] = (category_sums.amount * category_sums.category.map(share)).groupby("card").sum() / x.amount.clip(
        lower=1
    )
    for name, members in [("top", share[:2]), *grade.groupby(grade)]:
        class_sums = category_sums[category_sums.category.isin(members.index)].groupby("card")
        x = x.join(class_sums.agg({"amount": "sum", "quantity": "sum", "category": "size"}).add_prefix(f"{name}_"))
    for category in focus:
        spend = category_sums.amount[category_sums.category.eq(category) & category_sums.amount.gt(0)]
        x[category] = (spend.rank(method="min", ascending=False).sub(1) * 10 // len(spend) / 10).reindex(x.index)
    return x.fillna(dict.fromkeys(focus, 1)).fillna(0)


def fit_rate(scores: np.ndarray) -> float:
    observed_shares = np.array([(scores >= z).mean() for z in Z])
    return minimize_scalar(lambda r: ((np.exp(r * Z / (Z - 1)) - observed_shares) ** 2).sum(), bounds=(0.01, 200)).x


def compute_scores(model: LogisticRegression | SVC, training: np.ndarray, x: np.ndarray) -> np.ndarray:
    if isinstance(model, LogisticRegression):
        return model.predict_proba(x)[:, 1]
    scaler = MinMaxScaler(clip=True).fit(training @ model.coef_.T)
    return scaler.transform(x @ model.coef_.T)[:, 0]


def run_study(directory: Path) -> None:
    sales = read_sales(directory)
    quarters = [lines for _, lines in sales.groupby(sales.sold_at.dt.to_period("Q"))]
    focus = quarters[0].groupby("category").amount.sum().nlargest(6).index
    profiles = [build_profile(lines, focus) for lines in quarters]
    is_correlated = profiles[0].corr().abs() > 0.76
    kept = ["amount"]
    for name in is_correlated:
        if not is_correlated[name][kept].any():
            kept.append(name)
    scaler = MinMaxScaler().fit(profiles[0][kept])
    features_i, features_ii, features_iii = (scaler.transform(table[kept]) for table in profiles[:3])

    for top in (5, 10, 15, 20):
        top_spenders = [table.amount.nlargest(len(table) * top // 100, keep="all") for table in profiles]
        y = [profiles[index].index.isin(top_spenders[index + 1].index) for index in range(3)]
        gamma_good = 0.05 * top_spenders[2].mean() - 250
        gamma_bad = 0.01 * profiles[2].amount.drop(top_spenders[2].index).mean() - 250
        for model in (
            LogisticRegression(alpha=0, max_iter=1000),
            SVC(kernel="linear", C=1 / (features_i**2).sum(1).mean()),
        ):
            held_out = compute_scores(model.fit(features_i, y[0]), features_i, features_ii)
            alpha = fit_rate(held_out[~y[1]])
            beta = fit_rate(held_out[y[1]])
            t = np.log(-gamma_bad * (~y[1]).mean() * alpha / (gamma_good * y[1].mean() * beta)) / (alpha - beta)
            contacted = compute_scores(model, features_i, features_iii) >= t / (1 + t)
            print(type(model).__name__, top, np.where(y[2], gamma_good, gamma_bad) @ contacted)
