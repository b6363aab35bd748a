"""Keras layers: encodings, the quantum layer, and heads."""

from tfq_qcnn.layers.encodings import AmplitudeEncoding, AngleEncoding, Encoding
from tfq_qcnn.layers.heads import (
    ChannelAttention,
    DenseHead,
    EvidenceHead,
    Head,
    PlainHead,
    RegressionHead,
    TemperatureHead,
)
from tfq_qcnn.layers.pqc import ChannelPQC

__all__ = [
    "AmplitudeEncoding",
    "AngleEncoding",
    "ChannelAttention",
    "ChannelPQC",
    "DenseHead",
    "Encoding",
    "EvidenceHead",
    "Head",
    "PlainHead",
    "RegressionHead",
    "TemperatureHead",
]
