from dashboard.models.accounts import FailedSignIn, SignInLink, Token, User
from dashboard.models.polling import Cluster, StoredSource
from dashboard.models.report import CoveredObject, Entrance, Finding, Flavor, Job, Namespace, Queue

__all__ = [
    "Cluster",
    "CoveredObject",
    "Entrance",
    "FailedSignIn",
    "Finding",
    "Flavor",
    "Job",
    "Namespace",
    "Queue",
    "SignInLink",
    "StoredSource",
    "Token",
    "User",
]
