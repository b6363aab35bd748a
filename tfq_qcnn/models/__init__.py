"""The classifier: building, feeding, rebuilding and loading it."""

from tfq_qcnn.models.building import qcnn_classifier, rebuild
from tfq_qcnn.models.classifier import Classifier
from tfq_qcnn.models.feeding import batches
from tfq_qcnn.models.loading import load_model

__all__ = ["Classifier", "batches", "load_model", "qcnn_classifier", "rebuild"]
