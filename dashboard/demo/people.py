"""Who submits the demo's jobs."""

from zlib import crc32

_PEOPLE = {
    "language": ("amara", "jonas", "wei"),
    "vision": ("priya", "tomas", "lena", "kofi"),
    "speech": ("yuki", "omar", "sofia"),
    "robotics": ("hana", "diego"),
    "genomics": ("ingrid", "samir"),
    "search": ("chen", "maya"),
    "ads": ("felix", "zara"),
    "assistant": ("nadia", "piotr"),
    "frontier": ("arjun", "elif"),
    "data-platform": ("bruno", "ines"),
    "analytics": ("marta",),
    "interns": ("leo", "aisha"),
    "feature-store": ("ravi",),
    "clickstream": ("mara", "ivo"),
    "fraud": ("noor", "teo"),
    "reporting": ("jules",),
    "bi-notebooks": ("dana",),
}


def submitter_of(namespace: str, job: str) -> str:
    """One of a namespace's people, and always the same one for a job."""
    people = _PEOPLE[namespace]
    return people[crc32(job.encode()) % len(people)]
