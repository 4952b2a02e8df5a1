import random

import pytest

from tests.helpers import SIMULATED, STAND_IN, modules, phone_with, tools_with


def pushed(run):
    notes = [event["text"] for event in run.events("note")]
    return [note.split()[1] for note in notes if note.startswith("pushed")]


def stored(phone):
    return sorted((phone.root / "data/local/tmp/ireebench-work/store").glob("*/module.vmfb"))


def padded(count, megabytes):
    paths = modules(count)
    for path in paths:
        path.write_bytes(path.read_bytes() + random.Random(path.name).randbytes(megabytes << 20))
    return paths


def test_a_second_run_pushes_only_what_was_truncated_or_altered(lab, cli):
    phone = lab.add_phone(tools=STAND_IN)
    three = modules(3)
    assert len(pushed(cli.sweep(*three, *SIMULATED))) == 4
    assert pushed(cli.sweep(*three, *SIMULATED)) == []
    cut, altered, touched = stored(phone)
    cut.write_bytes(cut.read_bytes()[:100])
    altered.write_bytes(altered.read_bytes().replace(b"00001000", b"00009000"))
    touched.touch()
    run = cli.sweep(*three, *SIMULATED)
    assert pushed(run) == ["module.vmfb"] * 2
    assert all(result["latency_ns"]["median"] < 2e6 for result in run.results)


def test_a_file_damaged_during_the_sweep_is_replaced(lab, cli):
    empty_the_modules = "for module in ../store/*/module.vmfb; do : >$module; done"
    once = f"[ -e ../../once ] || {{ touch ../../once; {empty_the_modules}; }}"
    lab.add_phone(tools=tools_with(once))
    assert pushed(cli.sweep(*modules(), *SIMULATED)).count("module.vmfb") == 2


def test_the_store_stays_within_its_cap(lab, cli):
    phone = lab.add_phone(tools=STAND_IN, store_limit_mb=5)
    assert len(cli.sweep(*padded(5, 2), *SIMULATED).results) == 5
    assert len(stored(phone)) == 2
    assert "Raise store_limit_mb" in cli.sweep(*padded(1, 6), *SIMULATED, status=1).result["error"]


def test_a_full_phone_costs_only_what_does_not_fit(lab, cli):
    phone = lab.add_phone(phone_with(storage_mb=8), tools=STAND_IN)
    run = cli.sweep(*padded(1, 10), *modules(prefix="small"), *SIMULATED, status=1)
    errors = {result["model"]: result["error"] for result in run.results}
    assert "no space left" in errors["m0"]
    assert errors["small0"] is None
    assert len(stored(phone)) == 1


def test_clean_removes_only_what_is_ours(lab, cli):
    host = lab.add_host(tools=STAND_IN, workdir="~/my work")
    cli.sweep(*modules(), *SIMULATED)
    (host.root / "my work/thesis.txt").write_text("mine")
    cli("clean", *cli.devices)
    left = [path for path in (host.root / "my work").rglob("*") if path.is_file()]
    assert sorted(path.stem for path in left) == ["identity", "thesis"]


@pytest.mark.parametrize("kind", ["phone", "host"])
def test_many_small_files_take_a_few_round_trips(lab, cli, kind):
    getattr(lab, f"add_{kind}")(tools=STAND_IN)
    twelve = modules(12, hold_ms=100)
    cli(*twelve, *cli.devices, "--dry-run")
    run = cli.sweep(*twelve, *SIMULATED)
    assert len(pushed(run)) == 13
    assert (run.folder / f"logs/{kind}1.log").read_text().count("round trip") < 30
