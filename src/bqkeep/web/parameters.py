"""The kinds of parameter that several pages take."""

from typing import Annotated, Any

from fastapi import Form
from pydantic import BaseModel, Field

PageNumber = Annotated[int, Field(ge=1, le=10**6)]
PageSize = Annotated[int, Field(ge=1, le=10_000)]
FormText = Annotated[str, Form()]


class Choices(BaseModel):
    """The parameters of a list."""

    def choices(self, *names: str) -> dict[str, Any]:
        """Those that are not as by default, for a link or a form to carry on. With no names, all."""
        return self.model_dump(include=set(names) or None, exclude_defaults=True)
