"""A memory that makes a frozen language model better with use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from armrag.asynchronous import AsyncMemory, AsyncReview, AsyncSolver
    from armrag.diagnosis import diagnose
    from armrag.errors import ArmragError, InputError, ModelError, NotFoundError
    from armrag.evaluation import evaluate
    from armrag.evaluation.tuning import tune
    from armrag.exchange import back_up, export_chats, export_entries, import_entries, transfer
    from armrag.memory import Memory
    from armrag.models import open_model
    from armrag.obfuscating import obfuscate
    from armrag.readers.problems import ProblemFile
    from armrag.records import Answer, Entry, Hit, Problem, Progress, Reply, Request, Verdict
    from armrag.review import Review
    from armrag.solver import Solver
    from armrag.training.condenser import train_condenser as train_condenser
    from armrag.training.dpr import train_dpr as train_dpr
    from armrag.training.rag import train_rag as train_rag
    from armrag.training.star import train_star as train_star
    from armrag.verification import grade, verify

__version__ = "0.1.0"

__all__ = [
    "Answer",
    "ArmragError",
    "AsyncMemory",
    "AsyncReview",
    "AsyncSolver",
    "Entry",
    "Hit",
    "InputError",
    "Memory",
    "ModelError",
    "NotFoundError",
    "Problem",
    "ProblemFile",
    "Progress",
    "Reply",
    "Request",
    "Review",
    "Solver",
    "Verdict",
    "back_up",
    "diagnose",
    "evaluate",
    "export_chats",
    "export_entries",
    "grade",
    "import_entries",
    "obfuscate",
    "open_model",
    "transfer",
    "tune",
    "verify",
]

# The trainers are public too, but left out above, since they need torch.
# Each name is imported on first use, so that the command starts quickly.
_HOMES = {
    "asynchronous": ("AsyncMemory", "AsyncReview", "AsyncSolver"),
    "diagnosis": ("diagnose",),
    "errors": ("ArmragError", "InputError", "ModelError", "NotFoundError"),
    "evaluation": ("evaluate",),
    "evaluation.tuning": ("tune",),
    "exchange": ("back_up", "export_chats", "export_entries", "import_entries", "transfer"),
    "memory": ("Memory",),
    "models": ("open_model",),
    "obfuscating": ("obfuscate",),
    "readers.problems": ("ProblemFile",),
    "records": ("Answer", "Entry", "Hit", "Problem", "Progress", "Reply", "Request", "Verdict"),
    "review": ("Review",),
    "solver": ("Solver",),
    "training.condenser": ("train_condenser",),
    "training.dpr": ("train_dpr",),
    "training.rag": ("train_rag",),
    "training.star": ("train_star",),
    "verification": ("grade", "verify"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"armrag.{module}"), name)
    raise AttributeError(f"module 'armrag' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
