"""What the demo's teams submit in a month, and who submits it. Most of it is earlier runs of today's jobs."""

from dashboard.demo.cluster import MODEL, RACK, SPOT, cpus, gpus
from dashboard.demo.workload import Family, pods

_H100 = {MODEL: "h100"}
_ON_SPOT = [{"key": SPOT, "operator": "Exists"}]

# Vision wants nearly twice the h100s that it owns, and takes back what it has lent. Language never does.
KUEUE_FAMILIES = (
    Family("language", "pretrain", pods(3, gpus(8)), per_day=0.25, median_hours=50, spread=0.25, patience_hours=120),
    Family("language", "distill", pods(1, gpus(8)), per_day=2.2, median_hours=9),
    Family("language", "rlhf", pods(2, gpus(8)), per_day=1.5, median_hours=4),
    Family("language", "experiment", pods(1, gpus(4)), per_day=6, median_hours=2, spread=0.7),
    Family("vision", "video-diffusion", pods(4, gpus(8), nodeSelector=_H100), per_day=0.4, median_hours=15),
    Family("vision", "backbone", pods(2, gpus(8), nodeSelector=_H100), per_day=3, median_hours=5),
    Family("vision", "finetune", pods(1, gpus(8), nodeSelector=_H100), per_day=14, median_hours=3, spread=0.6),
    Family("vision", "detector", pods(1, gpus(8)), per_day=2, median_hours=7),
    Family("vision", "release-candidate", pods(2, gpus(8)), per_day=0.8, median_hours=2.5, priority=100),
    Family("vision", "ablation-depth", pods(1, gpus(8)), per_day=2, median_hours=3, priority=-10),
    Family("vision", "experiment", pods(1, gpus(2)), per_day=10, median_hours=2, spread=0.7),
    Family("vision", "segmenter", pods(1, gpus(4), nodeSelector={MODEL: "b200"}), 0.5, 3, patience_hours=3),
    Family("speech", "asr-multilingual", pods(3, gpus(8)), per_day=0.2, median_hours=24, spread=0.25),
    Family("speech", "tts-base", pods(3, gpus(4)), per_day=2, median_hours=4),
    Family("speech", "lr-sweep", pods(1, gpus(6)), per_day=10, median_hours=2.5, batch=5),
    Family("speech", "experiment", pods(1, gpus(2)), per_day=12, median_hours=2, spread=0.7),
    Family("robotics", "grasp-policy", pods(1, gpus(8)), per_day=0.7, median_hours=11, priority=100),
    Family("robotics", "sim-rollouts", pods(3, gpus(4)), per_day=1, median_hours=6, priority=-10),
    Family("robotics", "experiment", pods(1, gpus(2)), per_day=6, median_hours=2.5, spread=0.7),
    Family("genomics", "fold-batch", pods(3, gpus(4)), per_day=0.5, median_hours=18, spread=0.25),
    Family("genomics", "fold-refine", pods(1, gpus(4)), per_day=12, median_hours=2.5),
    Family("genomics", "variant-qc", pods(1, gpus(1)), per_day=8, median_hours=3),
    Family("genomics", "align-reads", pods(1, gpus(2)), per_day=6, median_hours=3),
    Family("search", "embed-corpus", pods(4, gpus(4)), per_day=0.25, median_hours=28, spread=0.25),
    Family("search", "rerank-train", pods(1, gpus(4)), per_day=5, median_hours=5),
    Family("search", "embed-refresh", pods(1, gpus(4), nodeSelector={MODEL: "l4"}), per_day=8, median_hours=3),
    Family("search", "experiment", pods(1, gpus(2)), per_day=10, median_hours=2, spread=0.7),
    Family("ads", "ctr-nightly", pods(1, gpus(2)), per_day=6, median_hours=2),
    Family("ads", "bid-model", pods(1, gpus(2)), per_day=5, median_hours=4),
    Family("ads", "creative-gen", pods(1, gpus(1)), per_day=5, median_hours=4),
    Family("assistant", "experiment", pods(1, gpus(2)), per_day=8, median_hours=6, spread=0.7),
    Family("frontier", "moe-experts", pods(2, gpus(4), rack=RACK), per_day=0.8, median_hours=15),
    Family("frontier", "long-context", pods(2, gpus(4), rack=RACK), per_day=0.8, median_hours=13),
    Family("frontier", "reasoning-rl", pods(2, gpus(4), rack=RACK), per_day=0.8, median_hours=11),
    Family("frontier", "tokenizer-study", pods(2, gpus(4), rack=RACK), per_day=0.8, median_hours=9),
    Family("frontier", "moe-scale-up", pods(4, gpus(4), rack=RACK), per_day=2, median_hours=3),
    Family("data-platform", "crawl-dedupe", pods(6, cpus(32)), per_day=2.5, median_hours=3.5),
    Family("data-platform", "compact", pods(2, cpus(16)), per_day=6, median_hours=6, spread=0.7),
    Family("analytics", "quarter-close", pods(2, cpus(16)), per_day=2, median_hours=2, local_queue="on-demand"),
    Family("analytics", "churn-report", pods(2, cpus(16), tolerations=_ON_SPOT), per_day=8, median_hours=10),
    Family("analytics", "cohort-report", pods(2, cpus(16)), per_day=0.7, median_hours=3, patience_hours=3),
    Family("interns", "style-transfer", pods(1, gpus(1)), per_day=6, median_hours=4),
    Family("interns", "experiment", pods(1, gpus(1)), per_day=6, median_hours=2, spread=0.7),
    Family("feature-store", "embed-users", pods(1, cpus(8)), per_day=5, median_hours=4),
)

# YuniKorn is not simulated. Its queues' past is played on ClusterQueues of their names, with this many cores.
YUNIKORN_CORES = {
    "root.data.etl": 64,
    "root.data.features": 32,
    "root.default": 24,
    "root.notebooks": 48,
    "root.reports": 8,
    "root.scoring": 48,
}
YUNIKORN_FAMILIES = (
    Family("clickstream", "sessionize", pods(7, cpus(8)), per_day=2, median_hours=2, local_queue="root.data.etl"),
    Family("clickstream", "backfill", pods(2, cpus(16)), per_day=3, median_hours=3, local_queue="root.data.etl"),
    Family("clickstream", "dedupe", pods(3, cpus(4)), per_day=2, median_hours=3, local_queue="root.default"),
    Family("fraud", "rules-refresh", pods(2, cpus(4)), per_day=4, median_hours=2, local_queue="root.default"),
    Family("fraud", "score-stream", pods(2, cpus(8)), per_day=2, median_hours=9, local_queue="root.scoring"),
    Family("reporting", "daily-revenue", pods(1, cpus(4)), per_day=5, median_hours=3, local_queue="root.reports"),
    Family("bi-notebooks", "explore", pods(1, cpus(8)), per_day=6, median_hours=4, local_queue="root.notebooks"),
    Family("feature-store", "materialize", pods(4, cpus(8)), 2, median_hours=3, local_queue="root.data.features"),
)
