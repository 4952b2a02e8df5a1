"""`python -m in_torch JOB [WHEEL...]`. It talks through files in its working folder."""

import json
import sys
import traceback
from pathlib import Path

from .failures import explain, missing_package


def main(job_name: str, *wheels: str) -> None:
    try:
        from . import jobs, sites

        if wheels:
            sites.add(wheels)
        arguments = json.loads(Path("request.json").read_bytes())
        reply = {"value": getattr(jobs, job_name)(**arguments)}
    except Exception as error:  # each library has its own kinds, and all mean "not this model"
        traceback.print_exc()
        reply = {"error": explain(error), "missing": missing_package(error)}
    Path("reply.json").write_text(json.dumps(reply))


if __name__ == "__main__":
    main(*sys.argv[1:])
