from django.urls import path, re_path

from dashboard.access import sso
from dashboard.access import views as access
from dashboard.access.identity import PROVIDER_ID
from dashboard.api.routes import api
from dashboard.views import account, administration, coverage, exports, health, job, overview, queues, waiting, whatif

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
    re_path(rf"^sign-in/(?P<provider_id>{PROVIDER_ID})/$", sso.start, name="openid_connect_login"),
    re_path(rf"^sign-in/(?P<provider_id>{PROVIDER_ID})/callback/$", sso.callback, name="openid_connect_callback"),
    path("sign-in/<str:secret>/", access.sign_in_link, name="sign-in-link"),
    path("sign-out/", access.sign_out, name="sign-out"),
    path("password/", access.password, name="password"),
    path("account/", account.account, name="account"),
    path("tokens/<int:pk>/revoke/", account.revoke, name="revoke"),
    path("admin/users/", administration.users, name="users"),
    path("admin/users/add/", administration.add_user, name="add-user"),
    path("admin/users/<int:pk>/", administration.user, name="user"),
    path("admin/tokens/", administration.tokens, name="tokens"),
    path("admin/audit/", administration.audit_log, name="audit"),
    path("view-as/", administration.view_as, name="view-as"),
    path("view-as/stop/", administration.stop_viewing, name="stop-viewing"),
    path("api/v1/", api.urls),
]
