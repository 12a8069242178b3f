from backends import backend, one_torch_thread

__all__ = ["backend", "one_torch_thread"]
