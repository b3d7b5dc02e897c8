"""The neural ops as plain loops, written from their definitions."""

import numpy as np


def distance(a, b, power):
    return np.array([[np.sum(np.abs(p - q) ** power) ** (1 / power) for q in b] for p in a])


def umap_loss(z, positive, negative, a, b, repulsion=1.0):
    def u(i, j):
        return a * np.maximum(np.sum((z[i] - z[j]) ** 2), 1e-8) ** b

    attract = sum(-np.log(np.maximum(1 / (1 + u(i, j)), 1e-6)) for i, j in positive)
    repel = sum(-np.log(np.maximum(u(i, j) / (1 + u(i, j)), 1e-6)) for i, j in negative)
    return attract / len(positive) + repulsion * repel / len(negative)
