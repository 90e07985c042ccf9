"""What an admin says that resources cost, and what each team may spend. Amounts are in millionths, to stay exact."""

from django.db import models

from dashboard.models.polling import Cluster


class Price(models.Model):
    """The price of one unit of a flavor's resource for an hour, from one day until the next price's."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    flavor = models.TextField()
    resource = models.TextField()
    start = models.BigIntegerField()  # a midnight in UTC, so that no stored total of a day has two prices
    millionths = models.BigIntegerField()
    currency = models.CharField(max_length=3)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "flavor", "resource", "start"], name="price_once")]

    def __str__(self) -> str:
        return f"price of {self.resource} on {self.flavor}"


class Budget(models.Model):
    """What a team may spend in each calendar month: either hours of a resource, or money in a currency."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    team = models.TextField()
    resource = models.TextField(blank=True)
    currency = models.CharField(max_length=3, blank=True)
    millionths = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "team", "resource", "currency"], name="budget_once")]

    def __str__(self) -> str:
        return f"budget of {self.team}"
