"""`export`: a saved model as a SavedModel, or its circuit as Cirq JSON or OpenQASM."""

import logging
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import cirq

from tfq_qcnn import hardware
from tfq_qcnn.checks import check_choice
from tfq_qcnn.circuits.qasm import to_qasm
from tfq_qcnn.io import PathLike, atomic, check_absent
from tfq_qcnn.io.folders import Folder
from tfq_qcnn.studies.predicting import load_classifier

FORMATS = ("savedmodel", "cirq", "qasm")

logger = logging.getLogger("tfq_qcnn")


def export(
    model: PathLike,
    out: PathLike,
    *,
    format: str = "savedmodel",
    processor: str | None = None,
    overwrite: bool = False,
) -> None:
    """Writes a model in one of `FORMATS`. A circuit ends in the measurement that fills the table.

    Args:
        model: A `.keras` file.
        out: The folder or the file to write.
        format: `"savedmodel"`, `"cirq"` or `"qasm"`.
        processor: Compiles the circuit for this virtual processor.
        overwrite: Whether an earlier export may be replaced.
    """
    check_choice("format", format, FORMATS)
    out = Path(out)
    check_absent([out], overwrite)
    if out.exists() and out.samefile(model):
        raise FileExistsError(f"{out} is the model itself, so it is not replaced.")
    if out.is_dir() and any(out.glob("[!.]*")) and not (out / "saved_model.pb").exists():
        raise FileExistsError(f"{out} is a folder that holds no SavedModel, so it is not replaced.")
    if format == "savedmodel" and processor is not None:
        raise ValueError("Expected the format 'cirq' or 'qasm' with a processor.")
    classifier = load_classifier(model)
    circuit, order = classifier.quantum.measured_circuit(), classifier.quantum.qubits
    if processor is not None:
        compiled = hardware.Processor(processor).compile(circuit)
        circuit, order = compiled.circuit, [compiled.placement[qubit] for qubit in order]
        logger.warning(
            f"On {processor}: {compiled}. Prepare the input on {' '.join(map(str, order))}."
        )
    if format == "savedmodel":
        with (
            Folder(out, "export") as folder,
            folder.replacing() as new,
            redirect_stdout(StringIO()),
        ):
            classifier.export(str(new))
        return
    with atomic(out) as scratch:
        text = cirq.to_json(circuit) if format == "cirq" else to_qasm(circuit, order)
        scratch.write_text(text, "utf-8")
