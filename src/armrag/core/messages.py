"""A conversation in typed parts, whichever API it came in by."""

from collections.abc import Iterable
from dataclasses import dataclass

from armrag.core.calls import Step, step_of


@dataclass(frozen=True)
class Text:
    """Words that were said."""

    text: str


@dataclass(frozen=True)
class Thinking:
    """A model's reasoning before its reply. It is never judged or stored."""

    text: str


@dataclass(frozen=True)
class ToolCall:
    """A model's request that a tool be run. `arguments` are as it wrote them."""

    id: str
    name: str
    arguments: str


def as_step(calls: Iterable[ToolCall]) -> Step:
    """Some calls by value, or none if the arguments of any are not a JSON object."""
    return step_of([{"name": call.name, "arguments": call.arguments} for call in calls])


@dataclass(frozen=True)
class ToolResult:
    """What a tool returned. One that the provider ran may show neither its call nor its text."""

    call_id: str = ""
    text: str = ""


@dataclass(frozen=True)
class Attachment:
    """An image, a file or anything else that is not read."""

    kind: str


Part = Text | Thinking | ToolCall | ToolResult | Attachment


@dataclass(frozen=True)
class Turn:
    """One message. An API's item that is no message has no role."""

    role: str
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        """Its words."""
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def written(self) -> str:
        """All in it that a model reads as text."""
        others = (
            part.name + part.arguments if isinstance(part, ToolCall) else part.text
            for part in self.parts
            if isinstance(part, ToolCall | ToolResult)
        )
        return "".join([self.text, *others])

    @property
    def calls(self) -> list[ToolCall]:
        """Those that it makes."""
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def is_instruction(self) -> bool:
        """Whether it comes from the application, and not from its user or the model."""
        return self.role in {"system", "developer"}

    def has(self, kind: type[Part]) -> bool:
        """Whether any part is of that kind."""
        return any(isinstance(part, kind) for part in self.parts)
