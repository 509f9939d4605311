from .reductions import Argmax

__all__ = ["Argmax"]
