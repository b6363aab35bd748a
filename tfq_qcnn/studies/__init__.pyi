from .exporting import export as export
from .paper import comparison as comparison
from .paper import reproduce as reproduce
from .predicting import predict as predict
from .records import load as load
from .summaries import study as study
from .summaries import summary as summary
from .training import train as train
