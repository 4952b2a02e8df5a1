"""One shared queue for the devices of many workstations, on Temporal."""

from argparse import ArgumentParser, Namespace

from ireebench_async.cli import options, values
from ireebench_async.support.extras import LAB, install_or_refuse


def add_arguments(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="action")

    def command(name: str, about: str) -> ArgumentParser:
        sub = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.add_argument(
            "--server", metavar="HOST:PORT", help="default: $TEMPORAL_ADDRESS, or localhost:7233"
        )
        return sub

    worker = command("worker", "serve this workstation's devices")
    worker.add_argument(
        "--name", help="default: this machine's name, and a digest of its devices' names"
    )
    worker.add_argument(
        "--runs",
        type=values.path,
        default="runs",
        metavar="DIR",
        help="where it keeps scheduled nightlies",
    )
    worker.add_argument(
        "--verbose", "-v", action="store_true", help="show every launch and the tools' own output"
    )
    options.add_devices(worker)
    options.add_history(worker)

    submit = command("submit", "queue a sweep that outlives this command")
    submit.add_argument("--wait", action="store_true", help="follow it into a run folder")
    submit.add_argument(
        "--priority",
        choices=("person", "nightly"),
        default="person",
        help="a person's job goes first",
    )
    options.add_again(submit)
    schedule = command("schedule", "run the nightly on a schedule")
    schedule.add_argument("--name", default="nightly")
    schedule.add_argument("--cron", default="0 3 * * *", help="default: 0 3 * * *")
    schedule.add_argument("--time-zone", metavar="ZONE", help="such as Europe/Paris (default: UTC)")
    schedule.add_argument(
        "--keeper",
        metavar="WORKER",
        help="the worker that keeps the history (default: the first by name)",
    )
    schedule.add_argument("--now", action="store_true", help="also start it at once")
    schedule.add_argument("--delete", action="store_true", help="remove the schedule")
    options.add_verdicts(schedule)
    for sub in (submit, schedule):
        sub.add_argument("sources", nargs="*", metavar="SUITE.toml | MODEL")
        sub.add_argument(
            "--store",
            metavar="URL",
            help="a shared folder or s3://...; default: $IREEBENCH_STORE, or in the cache",
        )
        sub.add_argument(
            "--worker-wait",
            type=values.some_seconds,
            default=600.0,
            metavar="TIME",
            help="fail a device's cases once no worker has served it for this long (default 10m)",
        )
        options.add_sweep(sub, can_name=sub is submit)

    wait = command("wait", "follow a job, running or finished, into a run folder")
    cancel = command("cancel", "cancel a job")
    for sub in (wait, cancel):
        sub.add_argument("job", metavar="JOB")
    wait.add_argument("--out", type=values.path, metavar="DIR")
    wait.add_argument("--verbose", "-v", action="store_true")
    options.add_history(wait)
    for sub in (wait, command("status", "show the workers, devices, holders and queue")):
        options.add_json(sub)


def main(args: Namespace) -> int:
    install_or_refuse(LAB, "The shared queue")
    from ireebench_async.cli import lab_actions

    return lab_actions.dispatch(args)
