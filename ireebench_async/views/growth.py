"""The dispatches that explain a change, in words."""


from ireebench_async.core.text import latency
from ireebench_async.record.verdict import Growth
from ireebench_async.views.report import Item

_MOST_GROWN_DISPATCHES = 3


def _describe_growth(growth: Growth) -> str:
    before = latency(growth.before_ns) if growth.before_ns else "new"
    return f"{growth.name}: {before} -> {latency(growth.after_ns)}"


def grown_dispatches(item: Item) -> list[str]:
    """The dispatches that explain more than a twentieth of what was added."""
    added_ns = sum(max(growth.after_ns - growth.before_ns, 0) for growth in item.dispatches)
    return [
        _describe_growth(growth)
        for growth in item.dispatches[:_MOST_GROWN_DISPATCHES]
        if growth.after_ns - growth.before_ns > added_ns / 20
    ]
