"""Finding our own processes on a device, by a mark in their environment and never by name."""

from ireebench_async.core.hardware import Profile

MARK = "IREEBENCH_LAUNCH"


def find_script(profile: Profile, mark: str, variable: str = MARK) -> str:
    """Sets `$pids` to the processes whose mark starts with `mark`."""
    if profile.platform == "macos":
        return f"pids=$(ps axeww -o pid,command | awk '/[ ]{variable}={mark}/ {{ print $1 }}')"
    return (
        f"pids=; for file in $(grep -lsa {variable}={mark} /proc/[0-9]*/environ); do "
        'file=${file#/proc/}; pids="$pids ${file%/*}"; done'
    )


def kill_script(profile: Profile, mark: str, variable: str = MARK) -> str:
    """Kills them, and waits up to two seconds until they have gone."""
    return (
        f'tries=0; while {find_script(profile, mark, variable)}; [ -n "$pids" ] && [ $tries -lt 20 ]; do '
        "kill -KILL $pids 2>/dev/null; tries=$((tries + 1)); sleep 0.1; done; true"
    )
