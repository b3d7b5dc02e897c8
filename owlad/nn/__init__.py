"""Neural ops, in every mode and at every order.

Images are (batch, spatial…, channels) and kernels (spatial…, in, out), as in Owl.
"""

from owlad.nn.attend.interface import attention, attention_backward
from owlad.nn.convolution import (
    conv1d,
    conv2d,
    conv3d,
    dilated_conv1d,
    dilated_conv2d,
    dilated_conv3d,
    transpose_conv1d,
    transpose_conv2d,
    transpose_conv3d,
)
from owlad.nn.distances import l1_distance, l2_distance
from owlad.nn.layers import dropout, embedding, log_sigmoid, log_softmax, softmax
from owlad.nn.losses import umap_loss
from owlad.nn.pooling import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from owlad.nn.resizing import pad, upsampling2d

__all__ = [
    "attention",
    "attention_backward",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "conv1d",
    "conv2d",
    "conv3d",
    "dilated_conv1d",
    "dilated_conv2d",
    "dilated_conv3d",
    "dropout",
    "embedding",
    "l1_distance",
    "l2_distance",
    "log_sigmoid",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "pad",
    "softmax",
    "transpose_conv1d",
    "transpose_conv2d",
    "transpose_conv3d",
    "umap_loss",
    "upsampling2d",
]
