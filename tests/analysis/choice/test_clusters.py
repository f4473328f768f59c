import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from threadpoolctl import threadpool_limits

from tillwise.analysis.choice.clusters import compute_agreement, find_clusters


def test_separated_groups_are_numbered_by_descending_size():
    groups = np.repeat([2, 1, 3], [30, 50, 10])
    embeddings = 10 * np.eye(4)[groups] + np.random.default_rng(0).normal(size=(90, 4))
    assert find_clusters(embeddings, np.ones(90), cluster_count=3, seed=2**40).tolist() == groups.tolist()


@pytest.mark.filterwarnings("error")
def test_the_cluster_count_is_capped_at_the_number_of_distinct_points():
    embeddings = np.array([[0.0], [0.0], [0.0], [1.0]])
    assert find_clusters(embeddings, np.ones(4), cluster_count=4, seed=0).tolist() == [1, 1, 1, 2]


def test_clusters_depend_on_the_seed_and_not_on_the_thread_count():
    embeddings = np.random.default_rng(0).normal(size=(3000, 6))

    def cluster_embeddings(thread_count, seed):
        with threadpool_limits(thread_count):
            return find_clusters(embeddings, np.arange(1, 3001), cluster_count=None, seed=seed)

    labels = cluster_embeddings(1, seed=0)
    assert (labels == cluster_embeddings(4, seed=0)).all()
    assert adjusted_rand_score(labels, cluster_embeddings(1, seed=1)) < 1


def test_agreement_approximates_the_exact_adjusted_mutual_information():
    rng = np.random.default_rng(0)
    categories = rng.integers(30, size=600)
    clusters = 1 + np.where(rng.random(600) < 0.6, categories % 10, rng.integers(10, size=600))
    agreement = compute_agreement(pd.DataFrame({"category": categories.astype(str), "cluster": clusters}), seed=0)
    assert agreement.clusters == pytest.approx(adjusted_mutual_info_score(categories, clusters), abs=0.005)
    assert 0 < agreement.shuffled < 0.05
