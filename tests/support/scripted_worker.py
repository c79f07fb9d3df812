"""`headwater worker`, knowing the scripted kind of job as well."""

from pathlib import Path

from headwater.cli.main import app
from headwater.worker import tasks

tasks.__path__.append(str(Path(__file__).with_name("tasks")))
app(["worker"])
