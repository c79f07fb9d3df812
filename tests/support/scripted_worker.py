"""`headwater worker`, knowing the scripted kind of job as well."""

import sys
from pathlib import Path

from headwater.cli.main import app
from headwater.worker import short_jobs, short_main
from headwater.worker.job_kinds import JOB_MODULES

sys.path.append(str(Path(__file__).parents[2]))
JOB_MODULES["scripted"] = "tests.support.scripted_job"
short_jobs.COMMAND = [sys.executable, "-P", __file__, "short"]
if sys.argv[1:] == ["short"]:
    short_main.main()
app(["worker"])
