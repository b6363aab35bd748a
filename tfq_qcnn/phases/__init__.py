"""Phase diagrams as numbers: discovery, boundaries and familiarity. Needs no TensorFlow."""

from tfq_qcnn.phases.boundaries import boundaries
from tfq_qcnn.phases.charts import Chart
from tfq_qcnn.phases.discovery import Discovery, discover
from tfq_qcnn.phases.readings import channels

__all__ = ["Chart", "Discovery", "boundaries", "channels", "discover"]
