"""An evaluation as one HTML page, with no scripts and no outside assets."""

from armrag.core.records import alternatives
from armrag.studies.evaluation.choosing import CONTROLS
from armrag.studies.evaluation.results import Evaluation
from armrag.studies.evaluation.tables import accuracy_table, comparison_table


def render(evaluation: Evaluation) -> str:
    """The page."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        evaluation=evaluation,
        accuracies=accuracy_table(evaluation),
        comparisons=comparison_table(evaluation),
        controls=CONTROLS,
        alternatives=alternatives,
    )
