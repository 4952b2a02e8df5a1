"""From a space to what is worth trying for one model in one place. Pure."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ireebench_async.artifacts.targets import (
    OPTIMIZED,
    flag_name,
    for_target,
    is_known,
    lowers_precision,
    variant_fits,
)
from ireebench_async.core.case import Variant
from ireebench_async.core.tuning import Candidate, Choice, candidate_of
from ireebench_async.tuning.search import Menu
from ireebench_async.tuning.sites import Site
from ireebench_async.tuning.space import Knob, Space, candidate_from


@dataclass(frozen=True)
class Circumstances:
    """What is known once the default has been built."""

    compiler_flags: Collection[str] | None = None  # None if the compiler does not say
    kernels: Collection[str] = ()  # their names. Empty if they cannot be read
    has_dynamic_sizes: bool = True
    allows_lower_precision: bool = False


class _Filter:
    def __init__(self, space: Space, site: Site, known: Circumstances) -> None:
        self._space = space
        self._site = site
        self._known = known
        model = site.entry.model
        self._users_flags = set(map(flag_name, (*model.compile_flags, *model.run_flags)))
        self._idle = {knob.name for knob in space.knobs if not self._has_its_kernel(knob)}
        self.lacking: list[str] = []

    def _has_its_kernel(self, knob: Knob) -> bool:
        kernels = self._known.kernels
        return not kernels or any(knob.needs in name for name in kernels)

    def is_for(self, targets: tuple[str, ...]) -> bool:
        target = self._site.default.target
        return bool(target and variant_fits(Variant("", targets=targets), target))

    def _is_users_to_say(self, choice: Choice) -> bool:
        matrix = self._site.entry.matrix
        if self._users_flags & set(map(flag_name, (*choice.flags, *choice.run_flags))):
            return True
        return bool(
            (choice.driver and "auto" not in matrix.drivers)
            or (choice.threads and matrix.threads)
            or (choice.cores and matrix.cores)
        )

    def _changes_the_place(self, choice: Choice) -> bool:
        """To one that the device has, with the threads that the user asked for."""
        site = self._site
        default = site.default
        case = site.case_for(site.benches[0], (choice,)) if default.gpu is None else None
        if not case or case.skip or (site.entry.matrix.threads and case.threads != default.threads):
            return False
        place = (case.driver, case.cpus, case.threads)
        return place != (default.driver, default.cpus, default.threads)

    def allows(self, choice: Choice) -> bool:
        known = self._known
        if choice.knob in self._idle or self._is_users_to_say(choice):
            return False
        if lowers_precision(choice.flags) and not known.allows_lower_precision:
            return False
        if choice.static and (self._site.entry.model.static or not known.has_dynamic_sizes):
            return False
        if (choice.driver or choice.threads or choice.cores) and not self._changes_the_place(
            choice
        ):
            return False
        lacking = [flag for flag in choice.flags if not is_known(flag, known.compiler_flags)]
        self.lacking += lacking
        return not lacking

    def _from_variant(self, variant: Variant) -> Candidate:
        own = for_target(variant, self._site.default.target)
        words = Choice("", own.flags, own.run_flags).words
        knobs = [knob for knob in self._space.knobs if self.is_for(knob.targets)]
        return candidate_from(words, knobs, f"the variant {variant.name}")

    def recipes(self) -> Iterator[Candidate]:
        """The user's variants, the best single recipe, and then the space's."""
        variants = (*self._site.starts, OPTIMIZED)
        candidates = [self._from_variant(each) for each in variants if self.is_for(each.targets)]
        candidates += [each.candidate for each in self._space.starts if self.is_for(each.targets)]
        for candidate in candidates:
            yield candidate_of(filter(self.allows, candidate))


def menu_for(space: Space, site: Site, known: Circumstances) -> tuple[Menu, list[str]]:
    """And the names of the flags that are left out because the compiler lacks them."""
    sieve = _Filter(space, site, known)
    knobs = [
        Knob(knob.name, tuple(filter(sieve.allows, knob.choices)), cures=knob.cures)
        for knob in space.knobs
        if sieve.is_for(knob.targets)
    ]
    menu = Menu(
        recipes=tuple(dict.fromkeys(filter(None, sieve.recipes()))),
        moves=tuple(choice for knob in knobs if not knob.cures for choice in knob.choices),
        cures=tuple(knob for knob in knobs if knob.cures),
    )
    return menu, sorted({flag.partition("=")[0] for flag in sieve.lacking})
