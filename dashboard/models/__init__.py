"""The database's tables. Those that store a record keep it encoded, beside the columns to filter and sort by."""

from dashboard.models.accounts import AuditEntry, FailedSignIn, Grant, Role, SignInLink, Submission, Token, User
from dashboard.models.concerns import Acknowledgement, Concern, Visit
from dashboard.models.history import Estimate, Estimating, History, Interval, JobShape, PastJob, QueueChange, Total
from dashboard.models.money import Budget, Price
from dashboard.models.notifications import Channel, Notice, StartRequest
from dashboard.models.polling import Cluster, StoredSource
from dashboard.models.report import (
    CoveredObject,
    Entrance,
    Finding,
    Flavor,
    Job,
    Member,
    Namespace,
    Node,
    Placement,
    Queue,
)
from dashboard.models.runs import Heartbeat, KeptAnswer, Run, RunState
from dashboard.models.tenancy import Tenancy
from dashboard.models.timeline import Baseline, TimelineEntry
from dashboard.models.turns import Turn
from dashboard.models.use import HolderPod, JobUse, UseDay, UseProgress, UseTotal

__all__ = [
    "Acknowledgement",
    "AuditEntry",
    "Baseline",
    "Budget",
    "Channel",
    "Cluster",
    "Concern",
    "CoveredObject",
    "Entrance",
    "Estimate",
    "Estimating",
    "FailedSignIn",
    "Finding",
    "Flavor",
    "Grant",
    "Heartbeat",
    "History",
    "HolderPod",
    "Interval",
    "Job",
    "JobShape",
    "JobUse",
    "KeptAnswer",
    "Member",
    "Namespace",
    "Node",
    "Notice",
    "PastJob",
    "Placement",
    "Price",
    "Queue",
    "QueueChange",
    "Role",
    "Run",
    "RunState",
    "SignInLink",
    "StartRequest",
    "StoredSource",
    "Submission",
    "Tenancy",
    "TimelineEntry",
    "Token",
    "Total",
    "Turn",
    "UseDay",
    "UseProgress",
    "UseTotal",
    "User",
    "Visit",
]
