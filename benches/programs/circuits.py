"""Gradients of a layered circuit on PennyLane's Kokkos simulator. Prints seconds per gradient."""

import time

import pennylane as qml

WIRES, LAYERS, ROUNDS = 12, 6, 60


def circuit(weights: object) -> object:
    qml.StronglyEntanglingLayers(weights, wires=range(WIRES))
    return qml.expval(qml.PauliZ(0))


node = qml.QNode(circuit, qml.device("lightning.kokkos", wires=WIRES), diff_method="adjoint")
gradient, weights = qml.grad(node), qml.numpy.full((LAYERS, WIRES, 3), 0.1, requires_grad=True)
gradient(weights)
start = time.perf_counter()
for _ in range(ROUNDS):
    gradient(weights)
print(f"{(time.perf_counter() - start) / ROUNDS:.9f}")
