"""Talking to an inference server: its address, a load of requests, and its profiler."""
