"""The API's reply for a run that has no result, whether it is still to come or never will."""

from django.http import JsonResponse

from dashboard.answers.runs import standing_of
from dashboard.models import Run, RunState

PATIENCE_SECONDS = 50.0  # a POST waits this long. Many clients and proxies give up at 60
RETRY_SECONDS = 2
_STATUSES = {RunState.REFUSED: 400, RunState.CANCELLED: 409}


def reply_without_result(run: Run, url: str) -> JsonResponse:
    standing = standing_of(run)
    if standing.lacks_worker or not run.is_unfinished:
        return JsonResponse({"detail": standing.text}, status=_STATUSES.get(standing.state, 503))
    document = {
        "detail": f"The answer is not ready. {standing.text}",
        "run": run.pk,
        "url": url,
        "state": standing.state,
        "stepsDone": standing.steps_done,
        "stepCount": standing.step_count,
    }
    return JsonResponse(document, status=202, headers={"Location": url, "Retry-After": str(RETRY_SECONDS)})
