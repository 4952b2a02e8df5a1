"""How far a counter rose during a launch. $TOY_COUNTER names the file that holds it."""

import re

from ireebench_async.instruments.base import Fragments, Instrument, Observation, Placement


class Toy(Instrument):
    name = "toy"

    def fragments(self, placement: Placement) -> Fragments | None:
        return Fragments(
            before='read toy_before <"$TOY_COUNTER"',
            after='read toy_after <"$TOY_COUNTER"',
            report='echo "$toy_before $toy_after"',
        )

    def read(self, section: str, placement: Placement) -> Observation:
        counts = re.fullmatch(r"(?P<before>\d{1,18}) (?P<after>\d{1,18})", section.strip())
        if not counts:
            return Observation()
        return Observation(metrics={"toy_count": int(counts["after"]) - int(counts["before"])})


INSTRUMENT: Instrument = Toy()
