"""Where a search takes place: one model, in one place, on all devices of one kind. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

from msgspec.structs import replace

from ireebench_async.artifacts.targets import DEFAULT_VARIANT
from ireebench_async.core.case import DEFAULT_RUNTIME, Case, Route, Variant, digest_of
from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Profile
from ireebench_async.core.text import listed
from ireebench_async.core.tuning import TUNED, Candidate
from ireebench_async.suite.entries import Entry
from ireebench_async.suite.only import is_chosen
from ireebench_async.suite.plan import plan
from ireebench_async.suite.suite import Suite

T = TypeVar("T")
_MOST_NAMES = 3


@dataclass(frozen=True)
class Bench:
    """One device's CPU, or one of its GPUs."""

    device: Device
    profile: Profile
    default: Case

    @property
    def name(self) -> str:
        return f"{self.device.name} {self.default.key}"

    def cases(self, entry: Entry) -> list[Case]:
        """Those of the entry's that are in this place."""
        suite = Suite(entries=(entry,), iree_build=self.default.iree_build)
        cases = _planned(suite, self.device, self.profile)
        return [case for case in cases if case.lane == self.default.lane]


@dataclass(frozen=True)
class Site:
    id: str
    entry: Entry  # narrowed to this place. It names only what the user chose
    starts: tuple[Variant, ...]  # that the user named
    peers: tuple[str, ...]  # runtimes
    kind: str
    benches: list[Bench]
    route: Route | None = None  # out of PyTorch, by which the default was built

    @property
    def default(self) -> Case:
        return self.benches[0].default

    @property
    def devices(self) -> str:
        names = list(dict.fromkeys(bench.device.name for bench in self.benches))
        if len(names) > _MOST_NAMES:
            return f"{names[0]} and {len(names) - 1} twins"
        return listed(names)

    def entry_for(self, candidate: Candidate, name: str = TUNED) -> Entry:
        """What runs a candidate, as a variant of that name. A saved suite holds just this."""
        model = self.entry.model
        if self.route:  # or each that fails to compile would be exported again by the other route
            model = replace(model, export=self.route)
        matrix = replace(self.entry.matrix, variants=(name,))
        if "auto" in matrix.drivers:
            matrix = replace(matrix, drivers=(self.default.driver,))
        for choice in candidate:
            if choice.driver:
                matrix = replace(matrix, drivers=(choice.driver,))
            if choice.threads:
                matrix = replace(matrix, threads=(choice.threads,))
            if choice.cores:
                matrix = replace(matrix, cores=(choice.cores,))
            if choice.static:
                model = replace(model, static=True)
        flags = tuple(flag for choice in candidate for flag in choice.flags)
        run_flags = tuple(flag for choice in candidate for flag in choice.run_flags)
        return Entry(model, matrix, (Variant(name, flags, run_flags=run_flags),))

    def case_for(self, bench: Bench, candidate: Candidate, name: str = TUNED) -> Case:
        if not candidate:
            return bench.default
        (case,) = bench.cases(self.entry_for(candidate, name))
        return case

    def peer_cases(self, bench: Bench) -> list[Case]:
        """On the default's cores and threads."""
        if not self.peers:
            return []
        matrix = replace(self.entry.matrix, runtimes=self.peers)
        if bench.default.gpu is None:
            matrix = replace(matrix, cores=(bench.default.cores,), threads=(bench.default.threads,))
        return bench.cases(Entry(self.entry.model, matrix))


def _planned(suite: Suite, device: Device, profile: Profile) -> list[Case]:
    return [case for group in plan(suite, {}, device, profile) for case in group.cases]


def kind_of(device: Device, profile: Profile) -> str:
    """Equal for twins. What is fastest on one is taken to be so on the others."""
    gpus = [(gpu.name, gpu.backend, gpu.target, gpu.driver_version) for gpu in profile.gpus]
    machine = (profile.platform, profile.model, profile.cpu, profile.can_pin, gpus)
    return digest_of(machine, device.tools, device.env)


def _one_by_one(values: tuple[T, ...]) -> list[tuple[T, ...]]:
    """No values stay one choice, which is the default."""
    return [(each,) for each in values] or [values]


def _places(entry: Entry) -> Iterable[Entry]:
    """The entry once for each of its drivers, cores and threads, with IREE's default alone."""
    plain = replace(entry.matrix, runtimes=(DEFAULT_RUNTIME,), variants=(DEFAULT_VARIANT.name,))
    choices = product(plain.drivers, _one_by_one(plain.cores), _one_by_one(plain.threads))
    for driver, cores, threads in choices:
        matrix = replace(plain, drivers=(driver,), cores=cores, threads=threads)
        yield Entry(entry.model, matrix, (DEFAULT_VARIANT,))


def _narrowed(entry: Entry, case: Case, profile: Profile) -> Entry:
    matrix = replace(entry.matrix, devices=(), tags=())
    gpu = profile.gpu_at(case.gpu)
    if gpu:
        driver = "gpu" if gpu.backend == case.driver else case.driver
        matrix = replace(matrix, drivers=(driver,), cores=(), threads=(), gpus=())
    return replace(entry, matrix=matrix)


def find_sites(suite: Suite, machines: Sequence[tuple[Device, Profile]]) -> list[Site]:
    """Also those whose default is skipped, which say why."""
    sites: dict[str, Site] = {}
    taken: set[str] = set()
    for entry in suite.entries:
        starts = tuple(each for each in suite.chosen_variants(entry) if each != DEFAULT_VARIANT)
        peers = tuple(name for name in entry.matrix.runtimes if name != DEFAULT_RUNTIME)
        for place in _places(entry):
            alone = Suite(entries=(place,), iree_build=suite.iree_build)
            for device, profile in machines:
                kind = kind_of(device, profile)
                for case in _planned(alone, device, profile):
                    bench = Bench(device, profile, case)
                    if bench.name in taken or not is_chosen(case.key, case.model.name, suite.only):
                        continue
                    taken.add(bench.name)
                    narrowed = _narrowed(place, case, profile)
                    gpu = profile.gpu_at(case.gpu)
                    key = digest_of(narrowed, kind, case.driver, gpu and gpu.name, case.skip)
                    site = sites.setdefault(key, Site(key, narrowed, starts, peers, kind, []))
                    site.benches.append(bench)
    return list(sites.values())
