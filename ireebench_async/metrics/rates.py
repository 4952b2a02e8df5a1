"""What metrics in tokens a second have in common."""

from ireebench_async.metrics.base import Metric


class TokenRate(Metric):
    unit = "tokens/s"
    multiples = {"tokens/s": 1, "t/s": 1}
    better = "higher"

    def show(self, value: float) -> str:
        return f"{value:,.0f} tokens/s" if value >= 1000 else f"{value:.4g} tokens/s"
