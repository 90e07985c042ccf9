from django.contrib.auth.views import LogoutView
from django.urls import path

from dashboard.access import views as access
from dashboard.views import coverage, exports, health, job, overview, queues, waiting, whatif

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("waiting/", waiting.waiting, name="waiting"),
    path("jobs/<str:namespace>/<str:kind>/<path:name>/", job.job, name="job"),
    path("advice/<path:key>/", job.advice, name="advice"),
    path("queues/", queues.queues, name="queues"),
    path("queues/<path:name>/", queues.queue, name="queue"),
    path("flavors/<path:name>/", queues.flavor, name="flavor"),
    path("coverage/", coverage.coverage, name="coverage"),
    path("coverage/rules/", coverage.rules, name="rules"),
    path("coverage/preview/", whatif.preview, name="preview"),
    path("check/", whatif.check, name="check"),
    path("health/", health.health, name="health"),
    path("export/waiting.csv", exports.waiting, name="waiting-csv"),
    path("export/coverage.csv", exports.coverage, name="coverage-csv"),
    path("sign-in/", access.SignIn.as_view(), name="sign-in"),
    path("sign-in/<str:secret>/", access.sign_in_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("password/", access.password, name="password"),
]
