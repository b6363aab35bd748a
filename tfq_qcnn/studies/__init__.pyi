from .exporting import export as export
from .grids import study as study
from .grids import summary as summary
from .paper import comparison as comparison
from .paper import reproduce as reproduce
from .predicting import predict as predict
from .runs import Run as Run
from .training import train as train
