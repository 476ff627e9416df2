"""Clusterers from scikit-learn, which loads only when one of them runs."""

import numpy as np

import lampinn as lp


def kmeans(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=10, random_state=seed).fit_predict(embedding)


def gaussian_mixture(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    from sklearn.mixture import GaussianMixture

    # A factorial design has few tasks, on few levels: full covariances would be singular.
    mixture = GaussianMixture(k, covariance_type="diag", reg_covar=0.1, n_init=3, random_state=seed)
    return mixture.fit_predict(embedding)


def agglomerative(embedding: np.ndarray, k: int, seed: int) -> np.ndarray:
    from sklearn.cluster import AgglomerativeClustering

    return AgglomerativeClustering(k).fit_predict(embedding)


@lp.hookimpl
def lampinn_clusterers() -> list[lp.Clusterer]:
    return [
        lp.Clusterer("kmeans", fit=kmeans),
        lp.Clusterer("gaussian-mixture", fit=gaussian_mixture),
        lp.Clusterer("agglomerative", fit=agglomerative),
    ]
