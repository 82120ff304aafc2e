"""The settings that both servers have."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from veilmatch_core.errors import ConfigError, InvalidArgument
from veilmatch_service import folders
from veilmatch_service.folders import Role


def _address(address: str) -> str:
    try:
        folders.split_address(address)
    except InvalidArgument as error:
        raise ValueError(str(error)) from None
    return address


Address = Annotated[str, AfterValidator(_address)]

SHARED_SETTINGS = """
# Prometheus metrics over plain HTTP. They hold no id, key or score.
# metrics = "127.0.0.1:9441"

# Calls in progress at once. Further ones are refused at once.
# max_calls = 64
"""


class ServerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    listen: Address
    metrics: Address | None = None
    max_calls: int = Field(default=64, ge=1)

    @classmethod
    def read(cls, folder: Path, role: Role) -> Self:
        try:
            return cls.model_validate(folders.read_config(folder, role))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ConfigError(f"{folder / folders.CONFIG}: {'; '.join(faults)}") from None
