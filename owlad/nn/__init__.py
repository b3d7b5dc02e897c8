"""Neural ops, in every mode and at every order.

Images are (batch, spatial…, channels) and kernels (spatial…, in, out), as in Owl.
"""

from owlad.former_names import keep_former_names
from owlad.nn.activations import dropout, embedding, log_sigmoid, log_softmax, softmax
from owlad.nn.attend.api import attention, attention_backward
from owlad.nn.conv.api import (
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
from owlad.nn.conv.pooling import avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d
from owlad.nn.conv.resizing import pad, upsampling2d
from owlad.nn.distances import l1_distance, l2_distance
from owlad.nn.umap import umap_loss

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

keep_former_names(__name__)
