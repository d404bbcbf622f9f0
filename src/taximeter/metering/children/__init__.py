"""Meters what an in-process agent starts into that agent's trial.

A program is sent through the proxy (`programs`). A Python child, made by a fork or by `multiprocessing` (`processes`),
sends its own requests, and has its parent run the pipeline (`relay`, which the child's `ChildMeter` talks to).
"""
