"""The Python end of the worker protocol. It takes steps, and judges nothing."""
