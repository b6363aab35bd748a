"""Keras layers: encodings, the quantum layer, and heads."""

from tfq_qcnn.layers.encodings import AmplitudeEncoding, AngleEncoding
from tfq_qcnn.layers.heads import ChannelAttention, DenseHead, PlainHead, TemperatureHead
from tfq_qcnn.layers.pqc import ChannelPQC

__all__ = [
    "AmplitudeEncoding",
    "AngleEncoding",
    "ChannelAttention",
    "ChannelPQC",
    "DenseHead",
    "PlainHead",
    "TemperatureHead",
]
