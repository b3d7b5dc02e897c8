"""Group the columns and rows of a pattern, so that one direction gives the derivatives of a whole group.

Columns that share no row can take one colour: the derivative along their sum holds each of their entries alone (Curtis,
Powell and Reid, 1974). Rows are grouped in the same way, for reverse mode. Each method here is greedy, holds a set of
colours as the bits of an integer, and visits each entry twice.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

_SECOND_PASS = 2
"""The cost of using both modes, in directions."""


class Colouring(NamedTuple):
    """The colour of each column and of each row, or −1 if it is in no direction.

    Lay the tangents of the column colours end to end, and then the adjoints of the row colours. `places` says where
    each entry of the pattern is found there.
    """

    columns: np.ndarray
    rows: np.ndarray
    places: np.ndarray


def count(colours: np.ndarray) -> int:
    """The number of colours in use."""
    return int(colours.max(initial=-1)) + 1


def _rows_of(pattern: csr_array) -> np.ndarray:
    return np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))


def _first_free(taken: int) -> int:
    """The lowest bit that is not set."""
    return ~taken & (taken + 1)


def row_colours(pattern: csr_array) -> np.ndarray:
    """Colours such that no two rows of one colour share a column."""
    starts, indices = pattern.indptr.tolist(), pattern.indices.tolist()
    colours, seen = [-1] * pattern.shape[0], [0] * pattern.shape[1]
    for row in np.flatnonzero(np.diff(pattern.indptr)).tolist():
        columns, taken = indices[starts[row] : starts[row + 1]], 0
        for column in columns:
            taken |= seen[column]
        bit = _first_free(taken)
        for column in columns:
            seen[column] |= bit
        colours[row] = bit.bit_length() - 1
    return np.array(colours, np.intp)


def _split(lines: np.ndarray, across: np.ndarray) -> tuple[int, np.ndarray]:
    """Choose the entries of the longest `lines`, to be found apart from the rest. Gives a bound on the cost too.

    Rows of up to k entries need at least k column colours. The longer rows need as many row colours as the most of
    them that share a column.
    """
    lengths, options = np.bincount(lines)[lines], []
    for power in range(int(lengths.max()).bit_length() + 1):
        is_long = lengths >= 1 << power
        costs = int(lengths[~is_long].max(initial=0)), int(np.bincount(across[is_long]).max(initial=0))
        options.append((sum(costs) + _SECOND_PASS * all(costs), -power))
    cost, power = min(options)
    return cost, lengths >= 1 << -power


def _part(rows: np.ndarray, columns: np.ndarray, chosen: np.ndarray, shape: tuple[int, int]) -> csr_array:
    return csr_array((chosen[chosen], (rows[chosen], columns[chosen])), shape=shape)


def general(pattern: csr_array) -> Colouring:
    """Colour by columns or by rows, whichever needs fewer; or by both, if a few rows or columns are dense."""
    (m, n), rows, columns = pattern.shape, _rows_of(pattern), pattern.indices.astype(np.intp)
    if not pattern.nnz:
        return Colouring(np.full(n, -1), np.full(m, -1), rows)
    (row_cost, in_long_row), (column_cost, in_long_column) = _split(rows, columns), _split(columns, rows)
    backward = in_long_row if row_cost <= column_cost else ~in_long_column
    # A direction also picks up the entries that the other mode finds, wherever they are in a coloured line.
    is_read_row, is_read_column = np.zeros(m, bool), np.zeros(n, bool)
    is_read_row[rows[~backward]] = is_read_column[columns[backward]] = True
    is_seeded_row, is_seeded_column = np.zeros(m, bool), np.zeros(n, bool)
    is_seeded_row[rows[backward]] = is_seeded_column[columns[~backward]] = True
    of_columns = row_colours(_part(columns, rows, is_read_row[rows] & is_seeded_column[columns], (n, m)))
    of_rows = row_colours(_part(rows, columns, is_seeded_row[rows] & is_read_column[columns], (m, n)))
    places = np.where(backward, count(of_columns) * m + of_rows[rows] * n + columns, of_columns[columns] * m + rows)
    return Colouring(of_columns, of_rows, places)


def symmetric(pattern: csr_array) -> Colouring:
    """Colour the columns of a symmetric matrix, in which each entry may be read from its mirror image.

    Two neighbours of a vertex share a colour only if it is above that vertex's own. That is a star colouring
    (Gebremedhin, Manne and Pothen, 2005). An entry is read from whichever of its two columns has the lower colour.
    Dense columns go first, so that each takes one low colour and leaves the others free.
    """
    n, degrees = pattern.shape[0], np.diff(pattern.indptr)
    starts, indices = pattern.indptr.tolist(), pattern.indices.tolist()
    used = np.flatnonzero(degrees)
    excess = np.log2(degrees[used] / np.median(degrees[used] if len(used) else 1)).clip(0).astype(int)
    bits, seen = [0] * n, [0] * n
    for vertex in used[np.argsort(-excess, kind="stable")].tolist():
        neighbours, taken = indices[starts[vertex] : starts[vertex + 1]], 0
        for other in neighbours:
            if other != vertex:  # If it has no colour yet, then bits − 1 is the set of all colours.
                taken |= bits[other] | (seen[other] & (bits[other] - 1))
        bit = bits[vertex] = _first_free(taken)
        for other in neighbours:
            seen[other] |= bit
    colours = np.array([bit.bit_length() - 1 for bit in bits], np.intp)
    rows, columns = _rows_of(pattern), pattern.indices.astype(np.intp)
    places = np.where(colours[columns] <= colours[rows], colours[columns] * n + rows, colours[rows] * n + columns)
    return Colouring(colours, np.full(n, -1), places)
