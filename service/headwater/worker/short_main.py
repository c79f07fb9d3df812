"""The entry point of a worker's process for short jobs. Its settings come from the environment."""

from typing import NoReturn

from headwater.logs import configure_logs
from headwater.settings import Settings
from headwater.worker.process import run_worker


def main() -> NoReturn:
    settings = Settings()
    configure_logs(settings.log_level)
    run_worker(settings, until_stdin_closes=True, short=True)


if __name__ == "__main__":
    main()
