from .paper import comparison as comparison
from .paper import reproduce as reproduce
