"""The inverse Hessian of L-BFGS (Nocedal and Wright, "Numerical Optimization", section 7.2)."""

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics.krylov import Linear

_MEMORY = 10


class Curvature:
    """The last steps and changes of the gradient, from which L-BFGS builds its direction.

    Attributes:
        scale: Where no step has led, the inverse Hessian is taken for this times a preconditioner.
    """

    def __init__(self, scale: float) -> None:
        self._products = np.zeros((_MEMORY, _MEMORY))
        self._count, self.scale = 0, scale

    def forget(self) -> None:
        self._count, self.scale = 0, 1.0

    def add(self, step: Array, change: Array, precondition: Linear) -> None:
        """A pair of negative curvature is left out, so that every direction leads downhill."""
        product = np.vdot(step, change).real
        if product <= 0:
            return
        self.scale = float(product / (np.vdot(change, precondition(change)).real + 1e-300))
        if not self._count:
            # Complex arrays count as real ones of twice the length.
            self._steps, self._changes = np.zeros((2, _MEMORY, step.size), step.dtype).view(float)
        row = self._count % _MEMORY
        self._steps[row], self._changes[row] = step.ravel().view(float), change.ravel().view(float)
        self._products[row], self._products[:, row] = 0, self._steps @ self._changes[row]
        self._count += 1

    def direction(self, gradient: Array, precondition: Linear) -> Array:
        """The inverse Hessian times the gradient, by the two loops in their matrix form."""
        count = min(self._count, _MEMORY)
        if not count:
            return self.scale * precondition(gradient)
        steps, changes = self._steps[:count], self._changes[:count]
        products, flat = self._products[:count, :count], gradient.ravel().view(float)
        inverse = np.linalg.inv(products)
        first = inverse @ (steps @ flat)
        rest = (flat - first @ changes).view(gradient.dtype).reshape(gradient.shape)
        flat = self.scale * precondition(rest).ravel().view(float)
        second = (products.diagonal() * first - changes @ flat) @ inverse
        return np.asarray((flat + second @ steps).view(gradient.dtype).reshape(gradient.shape))
