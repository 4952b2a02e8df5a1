"""The instruments that apply to one placement, working as one."""

import re
from collections.abc import Iterable, Mapping

from ireebench_async.instruments.base import Fragments, Instrument, Observation, Placement


class Rig:
    def __init__(self, instruments: Iterable[Instrument], placement: Placement) -> None:
        self._placement = placement
        self._parts: list[tuple[Instrument, Fragments]] = []
        for instrument in instruments:
            fragments = instrument.fragments(placement)
            if fragments:
                self._parts.append((instrument, fragments))

        all_fragments = [fragments for _, fragments in self._parts]
        self.wrapper = " ".join(part.wrapper for part in all_fragments if part.wrapper)
        # The three that the launch's frame calls. The last instrument to start is the first to end.
        self.functions = "\n".join(
            [
                _function("before_tool", [part.before for part in all_fragments]),
                _function("after_tool", [part.after for part in reversed(all_fragments)]),
                _function("report", self._reports()),
            ]
        )

    def _reports(self) -> list[str]:
        return [
            f"section {instrument.name}\n{fragments.report}"
            for instrument, fragments in self._parts
            if fragments.report
        ]

    def tool_stderr(self, stderr: bytes) -> bytes:
        """Without the lines that wrappers added."""
        for _, fragments in self._parts:
            if fragments.stderr_lines:
                stderr = re.sub(fragments.stderr_lines, b"", stderr)
        return stderr

    def read(self, sections: Mapping[str, bytes], stderr: bytes) -> Observation:
        merged = Observation()
        for instrument, fragments in self._parts:
            section = sections.get(instrument.name, b"")
            if fragments.stderr_lines:
                section += b"".join(line[0] for line in re.finditer(fragments.stderr_lines, stderr))
            observation = instrument.read(section.decode(errors="replace"), self._placement)
            merged = merged.merge(observation)
        return merged


def _function(name: str, scripts: Iterable[str]) -> str:
    body = "\n".join(filter(None, scripts)) or ":"  # the shell allows no empty function
    return f"{name}() {{ {body}\n}}"
