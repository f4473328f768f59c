"""Clusters the product embeddings, names each cluster, and compares the clusters with the shop's categories."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
lazy from scipy.stats import entropy
lazy from sklearn.cluster import KMeans
lazy from sklearn.metrics import mutual_info_score
lazy from threadpoolctl import threadpool_limits

from tillwise.runtime.process import preload_modules
from tillwise.schemas.choice_tables import Agreement

MAX_DEFAULT_CLUSTER_COUNT = 20
MAX_TRAINING_PRODUCTS = 20_000  # k-means is fitted to the best sellers, whose embeddings are the most precise
INITIALIZATION_COUNT = 3
MAX_ITERATIONS = 50
DISTINCT_DECIMALS = 6  # embeddings that are equal after this rounding count as one point
SHUFFLE_COUNT = 20
MIN_ADJUSTMENT_DENOMINATOR = 1e-6
NAME_CATEGORY_COUNT = 2
LEADING_PRODUCT_COUNT = 3


def find_clusters(embeddings: np.ndarray, buyer_counts: np.ndarray, cluster_count: int | None, seed: int) -> np.ndarray:
    """Cluster products by k-means, with the square root of `buyer_counts` as sample weights.

    Args:
        embeddings: Shape (product_count, dimensions).
        buyer_counts: Shape (product_count,).
        cluster_count: By default √(product_count ÷ 2), from 2 to 20. It is capped at the number of distinct points.
        seed: Seeds the k-means++ initializations.

    Returns:
        Each product's cluster, numbered from 1 in descending order of size, shape (product_count,).
    """
    best_sellers = np.argsort(-buyer_counts, kind="stable")[:MAX_TRAINING_PRODUCTS]
    training_points = embeddings[best_sellers]
    if cluster_count is None:
        cluster_count = int(np.clip(np.sqrt(len(embeddings) / 2), 2, MAX_DEFAULT_CLUSTER_COUNT))
    distinct_count = len(np.unique(training_points.round(DISTINCT_DECIMALS), axis=0))
    preload_modules(("sklearn.cluster",))
    kmeans = KMeans(
        min(cluster_count, distinct_count),
        n_init=INITIALIZATION_COUNT,
        max_iter=MAX_ITERATIONS,
        random_state=np.random.RandomState(np.random.PCG64(seed)),  # an integer seed would be limited to 32 bits
    )
    with threadpool_limits(1):  # the order of a parallel sum, and so its rounding, depends on the thread count
        kmeans.fit(training_points, sample_weight=np.sqrt(buyer_counts[best_sellers]))
        labels = kmeans.predict(embeddings)
    labels_by_size = np.argsort(-np.bincount(labels), kind="stable")
    return np.argsort(labels_by_size)[labels] + 1


def describe_clusters(products: pd.DataFrame) -> pd.DataFrame:
    """Build the `Cluster` table.

    A cluster is named after the categories that are most over-represented in it. A product's weight is the square root
    of its buyer count, so that one best seller does not determine the name.

    Args:
        products: Has `cluster`, `name`, `category` and `buyers`, in descending order of `buyers`.
    """
    products = products.assign(weight=np.sqrt(products.buyers))
    overall_shares = _compute_category_shares(products)
    rows = [
        {"cluster": cluster} | _describe_cluster(members, overall_shares)
        for cluster, members in products.groupby("cluster")
    ]
    return pd.DataFrame(rows).astype({"name": "str", "leading_category": "str", "leading_products": "str"})


def _compute_category_shares(products: pd.DataFrame) -> pd.Series:
    return products.groupby("category").weight.sum() / products.weight.sum()


def _describe_cluster(members: pd.DataFrame, overall_shares: pd.Series) -> dict[str, object]:
    shares = _compute_category_shares(members)
    divergence_terms = shares * np.log(shares / overall_shares[shares.index])
    categories = list(divergence_terms.sort_values(ascending=False, kind="stable").index[:NAME_CATEGORY_COUNT])
    leading_products = ", ".join(members["name"].drop_duplicates()[:LEADING_PRODUCT_COUNT])
    row: dict[str, object] = {
        "name": leading_products,
        "products": len(members),
        "leading_category": None,
        "leading_share": np.nan,
        "leading_products": leading_products,
    }
    if categories:
        category_products = members["name"][members.category == categories[0]]
        row["name"] = f"{', '.join(categories)} ({category_products.iloc[0]})"
        row["leading_category"] = categories[0]
        row["leading_share"] = len(category_products) / len(members)
    return row


def compute_agreement(products: pd.DataFrame, seed: int) -> Agreement | None:
    """Compute the normalised mutual information of `cluster` and `category`, adjusted by its mean over shuffles.

    Returns None if the products that have a category span fewer than two categories or two clusters.
    """
    categorized = products.dropna(subset="category")
    if categorized.category.nunique() < 2 or categorized.cluster.nunique() < 2:
        return None
    categories = pd.factorize(categorized.category)[0]
    clusters = categorized.cluster.to_numpy()
    mean_entropy = (entropy(np.bincount(categories)) + entropy(np.bincount(clusters))) / 2  # no shuffle changes it

    def score_labels(labels: np.ndarray) -> float:
        contingency = csr_array((np.ones(len(labels), np.int64), (categories, labels)))
        return mutual_info_score(None, None, contingency=contingency) / mean_entropy

    rng = np.random.default_rng(seed)
    shuffled_scores = [score_labels(rng.permutation(clusters)) for _ in range(SHUFFLE_COUNT)]
    baseline = np.mean(shuffled_scores)
    scale = max(1 - baseline, MIN_ADJUSTMENT_DENOMINATOR)
    return Agreement(
        clusters=(score_labels(clusters) - baseline) / scale, shuffled=(max(shuffled_scores) - baseline) / scale
    )
