"""The kinds of parameter that several pages take."""

from typing import Annotated

from fastapi import Form
from pydantic import Field

PageNumber = Annotated[int, Field(ge=1, le=10**6)]
PageSize = Annotated[int, Field(ge=1, le=10_000)]
FormText = Annotated[str, Form()]
