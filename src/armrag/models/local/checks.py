"""The texts that a model is quantised with and checked on, and what counts as passing."""

import logging
from importlib.resources import files

_log = logging.getLogger(__name__)

_ALLOWED_EXTRA_LOSS = 0.10

# A damaged model stays fluent but cannot copy from its prompt, so each check is a copy.
COPIES = (
    (
        "Q: stock of walnuts\nA: SELECT qty_on_hand FROM wh_bin WHERE item_lbl = 'walnuts';\n"
        "Q: stock of quinces\nA:",
        " SELECT qty_on_hand FROM wh_bin WHERE item_lbl = 'quinces';",
    ),
    (
        "The parcel for Orsolya Vantongeren has the code KD-58213 and waits at Pellworm Quay.\n"
        "Who is the parcel for, what is its code, and where is it?\n",
        "It is for Orsolya Vantongeren, its code is KD-58213, and it is at Pellworm Quay.",
    ),
    (
        "A crate holds 37 jars. How many jars are in 4 crates, less 19 that broke?\n",
        "Four crates hold 4 * 37 = 148 jars. After 19 break, 148 - 19 = 129 jars are left.",
    ),
    (
        "def area_of_plot(plot):\n    return plot.width_m * plot.depth_m\n\n"
        "def perimeter_of_plot(plot):\n",
        "    return 2 * (plot.width_m + plot.depth_m)",
    ),
)


def calibration() -> str:
    """Ordinary text of several kinds."""
    return files(__package__).joinpath("calibration.txt").read_text(encoding="utf-8")


def passes(loss: float, original: float, precision: str) -> bool:
    """Whether a converted model's loss on `COPIES` is near enough to the original's."""
    if loss <= original * (1 + _ALLOWED_EXTRA_LOSS):
        return True
    _log.warning(
        "In %s this model's loss is %.1f against the original's %.1f, so that form is dropped.",
        precision,
        loss,
        original,
    )
    return False
