"""Fuse a graph, generate Triton kernels for it, check them, time them and tune them.

The worker imports most of this package inside the user's Python (3.10 or newer), so only `api`, `client`,
`job`, `notes`, `results` and `trials` may use optui's own dependencies,
and only `worker` may use torch and Triton.
"""
