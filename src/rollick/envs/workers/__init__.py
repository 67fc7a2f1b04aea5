"""Copies of a Python environment in worker processes.

`worlds` shares them out, `process` starts and watches one worker, and `child` runs inside it.
`spreading` turns to them unasked, where that is safe and pays.
"""
