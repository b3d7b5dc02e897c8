"""Train a small convolutional network on scikit-learn's 8×8 digits, and score it on held-out images."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import owlad
from owlad import nn
from owlad.maths import relu

SHAPES = {"first": (3, 3, 1, 16), "second": (3, 3, 16, 32), "dense": (2 * 2 * 32, 10)}


def initial_parameters(rng):
    weights = {name: rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape) for name, shape in SHAPES.items()}
    biases = {f"{name} bias": np.zeros(shape[-1]) for name, shape in SHAPES.items()}
    return {name: x.astype(np.float32) for name, x in (weights | biases).items()}


def logits(parameters, images, rng=None):
    """Two blocks of convolution and pooling, then a linear layer. Dropout is on if `rng` is given."""
    x = images
    for name in ("first", "second"):
        x = relu(nn.max_pool2d(nn.conv2d(x, parameters[name]) + parameters[f"{name} bias"], 2))
    x = x.reshape(len(x), -1)
    if rng is not None:
        x = nn.dropout(x, 0.2, rng)
    return x @ parameters["dense"] + parameters["dense bias"]


def loss(parameters, images, labels, rng):
    return -np.mean(nn.log_softmax(logits(parameters, images, rng))[np.arange(len(labels)), labels])


def main(epochs=20, seed=0):
    rng, digits = np.random.default_rng(seed), load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    train, test = train_test_split(np.arange(len(images)), test_size=0.25, stratify=digits.target, random_state=seed)

    parameters = initial_parameters(rng)
    velocity = {name: np.zeros_like(x) for name, x in parameters.items()}
    for epoch in range(epochs):
        rate, losses = 0.05 * (1 - epoch / epochs), []
        for batch in np.array_split(rng.permutation(train), len(train) // 32):
            value, gradient = owlad.value_and_grad(loss)(parameters, images[batch], digits.target[batch], rng)
            losses.append(value)
            for name in parameters:
                velocity[name] = 0.9 * velocity[name] + gradient[name]
                parameters[name] -= rate * velocity[name]
        print(f"epoch {epoch + 1:2}: training loss {np.mean(losses):.4f}")

    accuracy = np.mean(np.argmax(logits(parameters, images[test]), axis=1) == digits.target[test])
    print(f"accuracy on {len(test)} held-out images: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
