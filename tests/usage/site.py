"""A cluster with a job for each way in which GPUs are labelled or go unmeasured, and made-up samples of them."""

from dashboard.demo.jobs import owned_by, pod_spec
from integrations.cluster.devices import CLAIM_TEMPLATES
from integrations.cluster.objects import PODS, REPLICA_SETS
from integrations.kueue.jobs.frameworks import BY_NAME
from tests.clusters import GPU, NOW, cluster
from tests.usage.servers import Samples

UTIL = "DCGM_FI_DEV_GPU_UTIL"
ENGINE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
AMD = "amd.com/gpu"
MIG = "nvidia.com/mig-1g.10gb"
EXPORTER = {"namespace": "gpu-operator", "pod": "dcgm-exporter-x"}
ODD_NAME = 'a"} or vector(1) #.*'


def stopped(minutes, busy=80):
    """It worked until so many minutes ago."""
    return lambda ago: busy if ago > minutes else 0


def plain(pod):
    return {"namespace": "lab", "pod": pod}


class Site:
    def __init__(self):
        self.samples = Samples(NOW)
        self.c = cluster("a100")
        self.c.team("lab", {"a100": {GPU: 8}})
        self.c.node("n1", {GPU: 64}, {"model": "a100"})
        self.c.node("sliced", {GPU: 4}, {"nvidia.com/gpu.sharing-strategy": "time-slicing"})
        self._add_labellings()
        self._add_repeats()
        self._add_times()
        self._add_sharing()
        self._add_amd()
        self._add_unknowns()
        self._add_owners()
        self._add_other_sites()

    def pod(self, name, count=1, *, resource=GPU, minutes=120, node="n1", meta=None, **status):
        spec = pod_spec({resource: count}, nodeName=node)
        return self.c.add(
            PODS, name, "lab", minutes=minutes, meta=meta, spec=spec, status={"phase": "Running", **status}
        )

    def gpu(self, uuid, labels, value, since=120, *, metric=UTIL, **when):
        self.samples.add(metric, {"site": "east", "UUID": uuid, "Hostname": "n1", **labels}, value, since, **when)

    def amd(self, metric, pod, gpu_id, value, **labels):
        device = {"site": "east", "hostname": "n1", "serial_number": "s", "gpu_id": gpu_id, "gpu_partition_id": "0"}
        self.samples.add(metric, {**device, **plain(pod), **labels}, value, 120)

    def _add_labellings(self):
        ways = {
            "plain": plain("plain"),
            "exported": {**EXPORTER, "exported_namespace": "lab", "exported_pod": "exported"},
            "half-exported": {"namespace": "gpu-operator", "exported_namespace": "lab", "pod": "half-exported"},
            "old": {"pod_namespace": "lab", "pod_name": "old"},
            "old-scraped": {**EXPORTER, "pod_namespace": "lab", "pod_name": "old-scraped"},
            "new-scraped": {**plain("new-scraped"), "pod_name": "dcgm-exporter-x", "pod_uid": "the-exporters"},
            ODD_NAME: plain(ODD_NAME),
        }
        for index, (name, labels) in enumerate(ways.items()):
            self.pod(name, 2)
            self.gpu(f"way-{index}-a", labels, stopped(30))
            self.gpu(f"way-{index}-b", labels, 0)
        self.gpu("way-0-a", plain("plain"), 0.5, metric=ENGINE)  # both are on by default
        for uuid in ("way-0-a", "way-0-b"):
            self.gpu(uuid, plain("plain"), 1024, 5, metric="DCGM_FI_DEV_FB_USED")
            self.gpu(uuid, {**plain("plain"), "job": "again"}, 1024, 5, metric="DCGM_FI_DEV_FB_USED")
            self.gpu(uuid, plain("plain"), 3072, 5, metric="DCGM_FI_DEV_FB_FREE")
        self.pod("mig", 2, resource=MIG)
        self.pod("mig-neighbour", resource=MIG)
        for instance, name, value in (("7", "mig", 0.9), ("8", "mig", 0.3), ("9", "mig-neighbour", 0.01)):
            self.gpu("split", {**plain(name), "GPU_I_ID": instance}, value, metric=ENGINE)

    def _add_repeats(self):
        self.pod("twice", 2)
        self.gpu("twice-a", {**plain("twice"), "job": "one"}, 100)
        self.gpu("twice-a", {**EXPORTER, "exported_namespace": "lab", "exported_pod": "twice"}, 100, phase=20)
        self.gpu("twice-b", plain("twice"), 0)
        self.pod("restarted")
        for exporter, since, until in (("x", 120, 44), ("y", 40, 0)):
            labels = {**EXPORTER, "pod": exporter, "Hostname": exporter}
            labels |= {"exported_namespace": "lab", "exported_pod": "restarted"}
            self.gpu("restarted", labels, stopped(90), since, until=until)
        self.pod("namesake", minutes=300, startTime=self.c.ago(20.5))
        self.gpu("namesake", plain("namesake"), stopped(20.5), every=15)
        self.pod("heir", minutes=20)
        self.gpu("handed-on", plain("gone"), 100, until=20)
        self.gpu("handed-on", plain("heir"), 2, 20)

    def _add_times(self):
        self.pod("for-days", minutes=3000)
        self.gpu("for-days", plain("for-days"), stopped(1800), 3000, every=300)
        self.pod("spike")
        self.gpu("spike", plain("spike"), lambda ago: 12 if ago == 15.5 else 0, every=15)
        self.pod("at-five")
        self.gpu("at-five", plain("at-five"), 5)
        self.pod("after-gap")
        self.gpu("after-gap", plain("after-gap"), 0, until=80)
        self.gpu("after-gap", plain("after-gap"), 0, 25)

    def _add_sharing(self):
        self.gpu("virtual", EXPORTER, 70)
        for name, value in (("virtual-a", 70), ("virtual-b", 0)):
            self.pod(name)
            self.gpu("virtual", {**EXPORTER, "exported_namespace": "lab", "exported_pod": name}, value)
        self.pod("slice-named", 2, node="sliced")
        self.pod("slice-unnamed", node="sliced")
        self.gpu("sliced", {**plain("slice-named"), "Hostname": "sliced"}, 0)

    def _add_amd(self):
        for index, prefix in enumerate(("", "amd_", "acme_")):
            self.pod(f"amd-{index}", resource=AMD)
            self.amd(f"{prefix}gpu_gfx_activity", f"amd-{index}", str(index), stopped(60, 50))
        self.amd("gpu_gfx_activity", "amd-1", "1", stopped(60, 50))  # as while the prefix is being changed
        self.amd("amd_gpu_used_vram", "amd-1", "1", 2048)
        for partition, value in (("0", 40), ("1", 0)):
            self.pod(f"partition-{partition}", resource="amd.com/cpx_nps4")
            labels = {"gpu_partition_id": partition, "gpu_compute_partition_type": "cpx"}
            self.amd("amd_gpu_gfx_activity", f"partition-{partition}", f"1{partition}", value, **labels)

    def _add_unknowns(self):
        self.pod("unscraped", node="n2")
        self.pod("unnamed")
        self.gpu("unnamed", EXPORTER, 0)
        self.pod("new", minutes=1)
        self.pod("lost", node="n2")
        self.gpu("lost", {**plain("lost"), "Hostname": "n2"}, 0, until=45)
        self.pod("half", 2)
        self.gpu("half", plain("half"), 0)
        self.pod("garbage", 2, node="n2")
        self.gpu("garbage-a", {**plain("garbage"), "Hostname": "n2"}, "NaN")
        self.gpu("garbage-b", {**plain("garbage"), "Hostname": "n2"}, 2147483632)
        request = {"exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}}
        self.c.add(CLAIM_TEMPLATES, "two", "lab", spec={"spec": {"devices": {"requests": [request]}}})
        claims = {"dra-unnamed": {"resourceClaimTemplateName": "two"}, "dra": {"resourceClaimName": "own"}}
        for name, claim in {**claims, "dra-network": {"resourceClaimName": "nic"}}.items():
            self.pod(name, resource="cpu")["spec"]["resourceClaims"] = [{"name": "gpu", **claim}]
        self.gpu("dra", plain("dra"), 50)

    def _add_owners(self):
        self.c.job("lab", "hog", {GPU: 4}, pods=2, on="a100", minutes=120).owner["metadata"]["labels"] |= {
            "queuesight/submitter": "ada"
        }
        self.c.job("lab", "next", {GPU: 8})
        for index in range(8):
            self.gpu(f"hog-{index}", plain(f"hog-{index // 4}"), stopped(100 - index))
        owner = self.c.add(BY_NAME["deployment"].resource, "serving", "lab", spec={"template": {"spec": pod_spec({})}})
        replica_set = self.c.add(REPLICA_SETS, "serving-1", "lab", meta=owned_by(owner))
        for name, minutes in (("serving-1-a", 120), ("serving-1-b", 40)):
            self.pod(name, minutes=minutes, meta=owned_by(replica_set))
            self.gpu(name, plain(name), 0, minutes)
        self.pod("done", phase="Succeeded")
        self.pod("pulling", phase="Pending")
        self.pod("network", resource="nvidia.com/hostdev")

    def _add_other_sites(self):
        self.gpu("west", {**plain("at-five"), "site": "west", "Hostname": "w1"}, 100)
        self.gpu("west-2", {**plain("restarted"), "site": "west", "Hostname": "w1"}, 100)
        self.gpu("nameless", {**EXPORTER, "site": "nameless"}, 0)
        # For the tests of collection, whose clock starts nine hours ago.
        for index in range(4):
            labels = {"site": "stage", "namespace": "vision", "pod": "train-0"}
            self.gpu(f"train-{index}", labels, stopped(180, 50), 540, every=150)
        self.gpu("short", {"site": "stage", "namespace": "speech", "pod": "short-0"}, 100, 480, until=420)
