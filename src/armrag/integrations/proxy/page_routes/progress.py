"""The figures behind the Progress screen. They count every owner's, so they are for reviewers."""

from fastapi import APIRouter

from armrag.integrations.proxy.callers import Reviewer
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.page_routes.site import Served
from armrag.studies.diagnosis import reuse_state
from armrag.studies.evaluation.traffic import FEWEST_COMPARED, traffic

router = APIRouter()

_MOST_GROUPS = 30


@router.get("/report")
def report(site: Served, caller: Reviewer) -> Json:
    """How often replies are right, how many are reused, and what that has saved."""
    memory = site.memory(caller)
    setup = {"holdout": site.holdout, "fewest": FEWEST_COMPARED, "reuse": reuse_state(memory)}
    return traffic(memory, site.prices) | setup


@router.get("/holdings")
def holdings(site: Served, caller: Reviewer) -> Json:
    """It reads every entry, so the page asks only when it is to be shown."""
    stats = site.memory(caller).stats()
    counts = {name: stats[name] for name in ("rationales", "passages", "retired")}
    groups = stats["groups"]
    return counts | {"groups": groups[:_MOST_GROUPS], "other_groups": len(groups[_MOST_GROUPS:])}
