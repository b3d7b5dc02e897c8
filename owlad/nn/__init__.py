"""Neural ops, in every mode and at every order."""

from owlad.maths.reductions import softmax
from owlad.nn.distances import l1_distance, l2_distance
from owlad.nn.layers import dropout, embedding, log_sigmoid, log_softmax
from owlad.nn.losses import umap_loss

__all__ = ["dropout", "embedding", "l1_distance", "l2_distance", "log_sigmoid", "log_softmax", "softmax", "umap_loss"]
