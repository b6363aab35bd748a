"""Settings for models and training, as problem and study files give them."""

import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

from tfq_qcnn.checks import suggestion
from tfq_qcnn.io import PathLike, read_text

Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(pydantic.BaseModel):
    """A table of a TOML file, which names the nearest valid key for one that is mistyped."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, Mapping) else ():
            if key not in known:
                raise ValueError(f"Unknown key {key!r}. {suggestion(key, known)}")
        return values


class Model(Settings):
    """The arguments of `qcnn_classifier`."""

    head: Literal["attention", "plain", "dense", "temperature"] = "attention"
    n_attention: NonNegativeInt = 1
    initial_scale: pydantic.PositiveFloat | None = None
    depth: PositiveInt = 2
    shared: bool = False
    convolution: str = "su4"
    pooling: str = "controlled_rotation"
    pool_size: Literal[2, 3] = 2
    periodic: bool = False
    backend: Literal["auto", "tensorflow", "tfq"] = "auto"
    shots: PositiveInt | None = None
    readout_error: Share = 0.0
    initializer: str | None = None
    dtype: Literal["float32", "float64"] = "float32"
    seed: NonNegativeInt = 0

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(include=set(Model.model_fields))


class Solver(Settings):
    """The options of `ground_states`."""

    method: Literal["exact", "dmrg"] = "exact"
    max_bond: PositiveInt = 64
    max_discarded: Share = 1e-4

    def solver(self) -> dict[str, Any]:
        return self.model_dump(include=set(Solver.model_fields))


class Training(Settings):
    """Adam on the cross-entropy."""

    epochs: PositiveInt = 300
    learning_rate: pydantic.PositiveFloat = 0.03
    schedule: Literal["constant", "cosine"] = "cosine"
    batch_size: PositiveInt | None = 96
    validation: Share = 0.2
    patience: PositiveInt | None = 50


Kind = TypeVar("Kind", bound=Settings)


def read_toml(path: PathLike) -> dict[str, Any]:
    """The tables of a TOML file."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"Cannot read {path} as TOML: {error}.") from None


def validated(kind: type[Kind], values: Mapping[str, Any], origin: PathLike) -> Kind:
    """`values` as settings, or an error that names each faulty key."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        faults = []
        for fault in error.errors():
            place = ".".join(
                str(part + 1 if isinstance(part, int) else part) for part in fault["loc"]
            )
            reason = fault["msg"].removeprefix("Value error, ")
            got = "" if isinstance(fault["input"], dict) else f", but got {fault['input']!r}"
            faults.append(f"{origin}{', at ' * bool(place)}{place}: {reason}{got}")
        raise ValueError("\n".join(faults)) from None
