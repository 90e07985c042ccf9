from dashboard.models.accounts import AuditEntry, FailedSignIn, Grant, Role, SignInLink, Token, User
from dashboard.models.polling import Cluster, StoredSource
from dashboard.models.report import CoveredObject, Entrance, Finding, Flavor, Job, Member, Namespace, Queue

__all__ = [
    "AuditEntry",
    "Cluster",
    "CoveredObject",
    "Entrance",
    "FailedSignIn",
    "Finding",
    "Flavor",
    "Grant",
    "Job",
    "Member",
    "Namespace",
    "Queue",
    "Role",
    "SignInLink",
    "StoredSource",
    "Token",
    "User",
]
