"""The problem file: which data to learn from, with which model, and how."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from tfq_qcnn import io
from tfq_qcnn.layers.heads import HEADS
from tfq_qcnn.models import building
from tfq_qcnn.models.ensembles import Training
from tfq_qcnn.options import Options, Whole, one_of
from tfq_qcnn.studies.sources import Data, Hamiltonian, Loaded, Region


class Model(building.Model):
    seed: Whole = 0
    dtype: Literal["float32", "float64"] = "float32"
    head: Annotated[str, one_of("head", HEADS)] = "attention"


class Problem(Options):
    """A whole problem file."""

    hamiltonian: Hamiltonian | None = None
    train: tuple[Region, ...] = ()
    test: tuple[Region, ...] = ()
    data: Data | None = None
    model: Model = Model()
    training: Training = Training()

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> "Problem":
        if (
            (self.hamiltonian or self.train or self.test)
            if self.data
            else not (self.hamiltonian and self.train)
        ):
            raise ValueError(
                "Expected either [data], or [hamiltonian] with at least one [[train]]."
            )
        return self

    @property
    def source(self) -> Any:
        return self.hamiltonian or self.data

    def load(self, folder: Path, **solving: Any) -> Loaded:
        """The examples. Paths start at `folder`, and `solving` goes to `ground_states`."""
        if self.hamiltonian:
            return self.hamiltonian.load(self.train, self.test, **solving)
        return self.source.load(folder, self.model.seed, **solving)

    def files(self, folder: Path) -> list[Path]:
        """Those that the data are read from."""
        return [] if self.data is None else self.data.files(folder)

    def data_name(self, folder: Path) -> str:
        """The same for all problems whose examples are the same."""
        split = self.model.seed if self.data and self.data.is_split else None
        settings = self.model_dump(mode="json", exclude={"model", "training"})
        return io.digest([settings, split, [*map(io.file_digest, self.files(folder))]])

    def settings(self) -> dict[str, Any]:
        """One flat row. A key that `[model]` has too is written as `hamiltonian.periodic`."""
        row = self.model.model_dump(mode="json") | self.training.model_dump(mode="json")
        section = "hamiltonian" if self.hamiltonian else "data"
        for key, value in self.source.model_dump(mode="json", include=self.source.in_use).items():
            row[f"{section}.{key}" if key in row else key] = value
        return row


def read_toml(path: io.PathLike) -> dict[str, Any]:
    """The tables of a TOML file."""
    try:
        return tomllib.loads(io.read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"Cannot read {path} as TOML: {error}.") from None
