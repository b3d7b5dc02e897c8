"""Train knowledge-graph embeddings whose table of entities is sharded across ranks.

    python examples/knowledge_graph.py
    mpiexec -n 2 python examples/knowledge_graph.py

The model is TransE (Bordes and others, 2013): a fact (head, relation, tail) is likely when
head + relation is near tail, in the L1 distance. The graph is a map, with facts such as "town 7 is
two steps east of town 5".

Of R ranks, rank r stores the entities r, r + R, r + 2R, … and scores one R-th of each batch. One
`all_to_all` brings it the rows that it needs, and the adjoint of that call takes their gradients
home. All ranks draw the same batches, so the losses are the same for any R.
"""

import argparse

import numpy as np

import owlad
from owlad import distributed, nn

SIDE = 16
MOVES = [(0, 1), (1, 0), (0, 2), (2, 0), (1, 1), (1, -1)]
WIDTH = 16
BATCH = 120
NEGATIVES = 48
RATE = 4.0


def facts():
    """Rows of (head, relation, tail), for each move between two towns of a square map."""
    return np.array(
        [
            (i * SIDE + j, relation, (i + di) * SIDE + j + dj)
            for relation, (di, dj) in enumerate(MOVES)
            for i, j in np.ndindex(SIDE, SIDE)
            if 0 <= i + di < SIDE and 0 <= j + dj < SIDE
        ]
    )


def fetch(shard, wanted):
    """The embeddings of the entities ``wanted[rank]``, from the ranks that store them."""
    ranks, rank = distributed.size(), distributed.rank()
    row, owner = np.divmod(wanted, ranks)
    # Each request takes the next free slot in the parcel from its owner to the rank that asks.
    requests = owner[..., None] == np.arange(ranks)
    slot = (np.cumsum(requests, axis=1) - 1)[requests].reshape(wanted.shape)
    parcels = np.zeros((ranks, slot.max() + 1), int)
    asker, i = np.nonzero(owner == rank)
    parcels[asker, slot[asker, i]] = row[asker, i]
    received = distributed.all_to_all(nn.embedding(shard, parcels))
    return received[owner[rank], slot[rank]]


def loss(shard, relations, batch, negatives):
    """This rank's part of the batch's mean cross-entropy, of each true tail against the negatives."""
    ranks, rank = distributed.size(), distributed.rank()
    heads, kinds, tails = batch.T.reshape(3, ranks, -1)
    wanted = np.hstack([heads, tails, np.tile(negatives, (ranks, 1))])
    head, tail, negative = np.split(fetch(shard, wanted), [BATCH // ranks, 2 * BATCH // ranks])
    guess = head + nn.embedding(relations, kinds[rank])
    to_truth = np.sum(np.abs(guess - tail), axis=1, keepdims=True)
    distances = np.concatenate([to_truth, nn.l1_distance(guess, negative)], axis=1)
    return -np.sum(nn.log_softmax(-distances, axis=1)[:, 0]) / BATCH


def hits(shard, relations, held_out, top=10):
    """The share of facts whose tail is among the `top` entities nearest to head + relation."""
    heads, kinds, tails = held_out.T
    wanted = np.tile(np.concatenate([heads, tails]), (distributed.size(), 1))
    head, tail = np.split(fetch(shard, wanted), 2)
    guess = head + relations[kinds]
    to_truth = np.sum(np.abs(guess - tail), axis=1, keepdims=True)
    # The margin keeps the true tail from beating itself by a rounding error.
    nearer = distributed.all_reduce(np.sum(nn.l1_distance(guess, shard) < to_truth - 1e-9, axis=1))
    return np.mean(nearer < top)


def train(steps):
    """The loss at each step of gradient descent, and the final score on facts that were held out."""
    rng = np.random.default_rng(0)
    held_out, known = np.split(rng.permutation(facts()), [100])
    shard = rng.normal(0, 0.1, (SIDE**2, WIDTH))[distributed.rank() :: distributed.size()]
    relations = rng.normal(0, 0.1, (len(MOVES), WIDTH))
    value_and_grad, losses = owlad.value_and_grad(loss, argnums=(0, 1)), []
    for _ in range(steps):
        batch, negatives = rng.choice(known, BATCH), rng.choice(SIDE**2, NEGATIVES)
        part, (shard_gradient, relations_gradient) = value_and_grad(shard, relations, batch, negatives)
        # A shard's gradient is already whole. Every rank has a copy of the relations, so theirs is summed.
        shard = shard - RATE * shard_gradient
        relations = relations - RATE / SIDE * distributed.all_reduce(relations_gradient)
        losses.append(distributed.all_reduce(part))
    return losses, hits(shard, relations, held_out)


def main():
    parser = argparse.ArgumentParser(description="Train sharded knowledge-graph embeddings.")
    parser.add_argument("--steps", type=int, default=400)
    steps = parser.parse_args().steps
    if BATCH % distributed.size():
        parser.error(f"the number of ranks must divide the batch size, {BATCH}")
    losses, score = train(steps)
    if distributed.rank() == 0:
        for step in range(0, steps, max(steps // 10, 1)):
            print(f"step {step:4d}  loss {losses[step]:.12f}")
        print(f"held-out facts with the true tail in the top 10 of {SIDE**2}: {score:.0%}")


if __name__ == "__main__":
    main()
