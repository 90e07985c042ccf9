"""The notices about budgets. Each is told once in a month, however the forecast wavers, unless the budget changes."""

from dashboard.history.budgets import spendings
from dashboard.models import Channel, Cluster, Notice
from dashboard.records.scope import Scope
from dashboard.wording.budgets import budget_notice


def budget_notices(channel: Channel, scope: Scope, cluster: Cluster) -> dict[str, str]:
    """This month's notices for a channel, by subject: MONTH/BUDGET/LIMIT/STATE."""
    notices = {}
    visible = set()
    for spending in spendings(scope, cluster):
        budget = f"{spending.month.so_far.start}/{spending.budget_id}/{spending.limit}"
        visible.add(budget)
        if spending.needs_notice:
            notices[f"{budget}/{spending.state}"] = budget_notice(spending)
    told = Notice.objects.filter(cluster=cluster, channel=channel, event="budget")
    for subject, text in told.values_list("subject", "text") if visible else ():
        if subject.rpartition("/")[0] in visible:
            notices.setdefault(subject, text)
    return notices
