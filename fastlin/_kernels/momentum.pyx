"""Momentum between sweeps of coordinate descent, whose slow directions stay the same from one sweep to the next."""
cimport cython

import numpy as np

cdef double MOST = 0.99  # of a move; rounding errors grow by 1 / (1 - MOST)


@cython.final
cdef class Momentum:
    """Carries `coordinates`, a row for each step of a sweep, on by a share of their last move.

    `followers` are linear in them, and move likewise. `metric` weighs each row's squared moves.
    """

    def __init__(self, coordinates, followers, metric=None):
        self.coordinates, self.followers, self.metric = coordinates, followers, metric
        self.before, self.followers_before = coordinates.copy(), followers.copy()
        self.moves = np.zeros(coordinates.shape, np.float32)

    def has_moved(self):
        """For each row, whether the next `coast` must include it."""
        return (np.asarray(self.coordinates) != self.before).any(axis=1)

    def coast(self, const Py_ssize_t[::1] order):
        """`order` holds every row that has moved. Rows may leave their bounds, so a sweep over them must follow."""
        cdef double share
        with nogil:
            share = self.coast_over(&order[0] if order.shape[0] else NULL, order.shape[0])
        return share

    cdef double coast_over(self, const Py_ssize_t* order, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t at, i, k, width = self.coordinates.shape[1]
        cdef double along = 0, length = 0, rate, share, move, weight
        if 4 * size > self.coordinates.shape[0]:  # a stream is quicker than so many jumps
            order, size = NULL, self.coordinates.shape[0]
        for at in range(size):
            i = at if order == NULL else order[at]
            weight = 1 if self.metric is None else self.metric[i]
            for k in range(width):
                move = self.coordinates[i, k] - self.before[i, k]
                along += weight * move * self.moves[i, k]
                length += weight * self.moves[i, k] * self.moves[i, k]
                self.moves[i, k] = <float> max(min(move, 1e38), -1e38)
        # A direction that shrinks at this rate is critically damped by rate / (2 - rate). Noise hides some of the rate.
        rate = min(along / length, 1.0) if along > 0 and length > 0 else 0.0
        share = min(rate / (1.5 - 0.5 * rate), MOST) if rate > 0.1 else 0.0
        for at in range(size):
            i = at if order == NULL else order[at]
            for k in range(width):
                carry(&self.coordinates[i, k], &self.before[i, k], share)
        for k in range(self.followers.shape[0]):
            carry(&self.followers[k], &self.followers_before[k], share)
        return share


cdef inline void carry(double* value, double* before, double share) noexcept nogil:
    value[0], before[0] = value[0] + share * (value[0] - before[0]), value[0]
