"""Run functions on a Ray cluster. Ray places each task, and runs it again if its worker dies."""

import logging
import socket
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

from armrag.core.errors import ArmragError, InputError, require_extra

Result = TypeVar("Result")

_RETRIES = 8
_MOST_CORES = 8
"""For one copy of a model. More gain little."""


class Job(Generic[Result]):
    """A call that has been sent."""

    def __init__(self, reference: Any) -> None:
        self._reference = reference

    def result(self) -> Result:
        """Wait for it."""
        import ray

        try:
            result: Result = ray.get(self._reference)
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", error), ArmragError):
                raise type(cause)(f"On a Ray worker: {cause}") from None
            raise ArmragError(
                f"Ray failed: {(str(cause).strip() or repr(cause)).splitlines()[-1][:300]} Check "
                "that the cluster is up, and that each node has this version of armrag. Then run "
                "the same command to go on."
            ) from None
        return result


class Cluster:
    """One that is running already. A task takes a GPU if the cluster has any.

    `whole_nodes` is for a model, of which a node should hold few copies. Otherwise a task takes
    one core.
    """

    def __init__(self, address: str, *, whole_nodes: bool) -> None:
        require_extra("ray", "--ray", "ray")
        import ray

        if not ray.is_initialized():
            _connect(address)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1] or [1]
        gpus = int(sum(node.get("GPU", 0) for node in nodes))
        each = min(*cores, _MOST_CORES) if whole_nodes else 1
        self._options = {"num_cpus": each, "max_retries": _RETRIES}
        if gpus:  # Ray would end the worker after each call, and with it the loaded model
            self._options |= {"num_cpus": 1, "num_gpus": 1, "max_calls": 0}
        self.slots = gpus or sum(count // each for count in cores)
        """How many tasks can run at once."""

    def sender(self, work: Callable[..., Result]) -> Callable[..., Job[Result]]:
        """A function that sends a call of `work`, which must stand in a module of armrag."""
        import ray

        remote = ray.remote(**self._options)(work)
        return lambda *arguments: Job(remote.remote(*arguments))


def _connect(address: str) -> None:
    import ray

    try:
        if address != "auto":
            parts = urlsplit(address if address.startswith("ray://") else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("it is not HOST:PORT")
            socket.create_connection((parts.hostname, parts.port), 10).close()  # Ray would wait on
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address!r}: {str(error).splitlines()[0][:200]}. Start "
            "one with `ray start --head`, and give --ray the address that it prints, or auto."
        ) from None
