"""Ops on the sliding windows of an image: convolution and pooling. Also padding and upsampling."""
