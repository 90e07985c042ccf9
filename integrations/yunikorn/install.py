"""Finds YuniKorn's parts in a snapshot, and from them its release and its settings."""

from dataclasses import dataclass, field

from integrations.cluster.objects import WEBHOOKS, Webhook, WebhookConfiguration
from integrations.cluster.snapshot import Snapshot
from integrations.yunikorn import api
from integrations.yunikorn.releases import NEWEST, OLDEST, Release, Trait, release_named
from integrations.yunikorn.settings import Settings, flattened, is_true


@dataclass(frozen=True)
class Install:
    settings: Settings
    scheduler: api.Deployment | None = None
    admission: api.Deployment | None = None
    webhook: Webhook | None = None
    webhooks: WebhookConfiguration | None = None  # that holds it
    settings_known: bool = True
    origins: dict[str, str] = field(default_factory=dict)  # of each setting, as "ConfigMap/key"
    faults: dict[str, str] = field(default_factory=dict)  # by origin, why it could not be unpacked

    @property
    def is_down(self) -> bool:
        return self.scheduler is not None and not self.scheduler.status.ready_replicas

    @property
    def admission_is_down(self) -> bool:
        return self.admission is not None and not self.admission.status.ready_replicas


def find_install(snapshot: Snapshot, stated: Release | None = None) -> Install:
    scheduler = api.component(snapshot, "scheduler")
    builds = [build for cluster in snapshot.items(api.CLUSTERS) for build in cluster.rm_build_information]
    containers = scheduler.spec.template.spec.containers if scheduler else ()
    tags = [each.image.partition("@")[0].rpartition("/")[2].partition(":")[2] for each in containers[:1]]
    named = filter(None, map(release_named, [*(build.build_version for build in builds), *tags]))
    # Only the oldest release has no list of applications.
    guess = OLDEST if snapshot.source(api.ACTIVE).version == api.BY_QUEUE else NEWEST
    release = stated or next(named, Release(guess, known=False))
    plugin = any(is_true(build.is_plugin_version) for build in builds) or any("plugin" in tag for tag in tags)
    known = all(snapshot.complete(each) for each in api.CONFIG_MAPS)
    values, origins, faults = flattened((item for each in api.CONFIG_MAPS for item in snapshot.items(each)), release)
    for running in () if known else snapshot.items(api.CONFIG):  # the scheduler repeats every key but queues.yaml
        values, known = values | running.extra, True
    configuration, webhook = next(api.pod_webhooks(snapshot.items(WEBHOOKS)), (None, None))
    return Install(
        Settings(release, values, plugin and release.has(Trait.PLUGIN_MODE)),
        scheduler,
        api.component(snapshot, "admission"),
        webhook,
        configuration,
        known,
        origins,
        faults,
    )
