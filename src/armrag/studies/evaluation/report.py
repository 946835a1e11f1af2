"""An evaluation as one HTML page, with no scripts and no outside assets."""

from armrag.core.records import alternatives
from armrag.studies.evaluation import coverage, tables
from armrag.studies.evaluation.choosing import CONTROLS
from armrag.studies.evaluation.results import Evaluation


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
        accuracies=tables.accuracy_table(evaluation),
        answers=tables.answer_table(evaluation),
        shapes=tables.shape_table(evaluation),
        costs=tables.cost_table(evaluation),
        stages=tables.stage_table(evaluation),
        comparisons=tables.comparison_table(evaluation),
        plot=coverage.plot(evaluation),
        controls=CONTROLS,
        alternatives=alternatives,
    )
