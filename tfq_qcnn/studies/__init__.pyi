from .exporting import export as export
from .paper import comparison as comparison
from .paper import reproduce as reproduce
from .predicting import predict as predict
from .training import train as train
