"""What armrag's own routes share: who is calling, and the types of what they send."""

from typing import Annotated

from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.faults import RefusalError
from armrag.learning.review import MOST_CHARACTERS

Text = Annotated[str, Field(max_length=MOST_CHARACTERS)]
Name = Annotated[str, Field(min_length=1, max_length=1000)]


class Body(BaseModel):
    """It refuses a field that it does not know."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def is_reviewer(caller: Caller) -> bool:
    """Whether it may see what is not its own: everyone's entries, and the database's rows."""
    return caller.grant.can_teach and not caller.owner


async def _asker(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _teacher(request: Request) -> Caller:
    if not (caller := await _asker(request)).grant.can_teach:
        raise RefusalError(403, "This token may only ask. Use one without ask-only.")
    return caller


async def _reviewer(request: Request) -> Caller:
    if not is_reviewer(caller := await _teacher(request)):
        raise RefusalError(403, "Only a reviewer may do that. Use a token with no owner.")
    return caller


Asker = Annotated[Caller, Depends(_asker)]
Teacher = Annotated[Caller, Depends(_teacher)]
Reviewer = Annotated[Caller, Depends(_reviewer)]
