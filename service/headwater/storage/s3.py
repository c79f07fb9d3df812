"""An S3 bucket, with calls that end when the server stops answering."""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import timedelta
from typing import TypeVar

from obstore.exceptions import BaseError
from obstore.store import S3Store

from headwater.errors import InvalidError
from headwater.storage.monitor import Monitor, Problem

T = TypeVar("T")
CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
)
PROBE_SECONDS = 1
NO_BUCKET = "NoSuchBucket"
_CREDENTIALS_ADVICE = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
# The errors that only a change of settings fixes, by S3's error code.
MISCONFIGURATIONS = {
    NO_BUCKET: "the bucket does not exist; create it, or correct HEADWATER_STORE_URL",
    "InvalidBucketName": "the bucket's name is not valid; correct HEADWATER_STORE_URL",
    "InvalidAccessKeyId": f"the access key is unknown; {_CREDENTIALS_ADVICE}",
    "SignatureDoesNotMatch": f"the secret key is wrong; {_CREDENTIALS_ADVICE}",
    "AccessDenied": f"access to the bucket is denied; {_CREDENTIALS_ADVICE}, and their policy",
    "AuthorizationHeaderMalformed": "the bucket is in another region; set AWS_REGION",
    "PermanentRedirect": "the bucket is in another region; set AWS_REGION",
}


class Bucket:
    def __init__(self, url: str, prefix: str, timeout: float) -> None:
        # obstore reads the AWS_* variables. Without them it would query a metadata service.
        if not any(os.environ.get(name) for name in CREDENTIALS):
            raise InvalidError(
                "An s3:// store needs credentials: set AWS_ACCESS_KEY_ID and "
                f"AWS_SECRET_ACCESS_KEY, or for a role one of {', '.join(CREDENTIALS[1:])}."
            )
        short = timedelta(seconds=timeout)
        try:
            # Plain HTTP is used only for an AWS_ENDPOINT_URL that says so.
            self.store = S3Store.from_url(
                url,
                client_options={
                    "allow_http": True,
                    "timeout": timedelta(minutes=30),
                    "read_timeout": timedelta(minutes=2),
                    "pool_idle_timeout": short,  # so that no connection outlives a hang
                },
                retry_config={"max_retries": 4, "retry_timeout": short},
            )
            self._probe_store = S3Store.from_url(
                url,
                client_options={"allow_http": True, "timeout": short, "connect_timeout": short},
                retry_config={"max_retries": 0},
            )
        except (BaseError, ValueError) as error:
            raise InvalidError(f"HEADWATER_STORE_URL is not usable: {cause_of(error)}.") from error
        self._probe_path = f"{prefix}/probe"
        self.monitor = Monitor("file store", self._probe, PROBE_SECONDS)

    def check_settings(self, *, in_use: bool) -> None:
        """Refuse a wrong bucket or key. A server that is merely down may come back, and passes."""
        self.monitor.check()
        cause = self.monitor.problem.cause if self.monitor.problem else ""
        if cause.startswith(NO_BUCKET) and not in_use:
            try:  # SeaweedFS creates a bucket at the first write
                self._probe_store.put(self._probe_path, b"")
                self._probe_store.delete(self._probe_path)
            except (BaseError, OSError) as error:
                cause = cause_of(error)
            else:
                return self.monitor.check()
        if cause.startswith(tuple(MISCONFIGURATIONS)):
            raise InvalidError(f"The file store cannot be used ({cause}).")
        return None

    def call(self, operation: Callable[[], T]) -> T:
        """obstore's blocking calls cannot be interrupted, so each runs in a disposable thread."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(operation())
            except BaseException as error:
                outcome.set_exception(error)

        if not self.monitor.hung:
            threading.Thread(target=run, name="s3", daemon=True).start()
            while not self.monitor.hung:
                if wait([outcome], timeout=0.1).done:
                    return outcome.result()
        raise TimeoutError("the request timed out")

    def _probe(self) -> Problem | None:
        try:
            try:
                self._probe_store.get(self._probe_path)  # billed at a tenth of a listing
            except (BaseError, OSError) as error:
                if _timed_out(error):
                    raise
                if _error_code(error) != "NoSuchKey":  # some servers and policies hide that code
                    self._probe_store.list_with_delimiter(self._probe_path)
        except (BaseError, OSError) as error:
            return Problem(cause_of(error), _timed_out(error))
        return None


def cause_of(error: Exception) -> str:
    """Why a call to the store failed, without the addresses and signatures that it may quote."""
    if code := _error_code(error):
        return f"{code}: {MISCONFIGURATIONS[code]}" if code in MISCONFIGURATIONS else code
    if _timed_out(error):
        return "it does not answer"
    if "redirect without LOCATION" in str(error):
        return f"PermanentRedirect: {MISCONFIGURATIONS['PermanentRedirect']}"
    known = r"Connection refused|Connection reset|dns error|[Cc]ertificate\w*|Permission denied"
    found = re.search(rf"{known}|Read-only file system|status code: \d+", str(error))
    return found[0] if found else type(error).__name__


def _error_code(error: Exception) -> str | None:
    found = re.search(r"<Code>(\w+)</Code>", str(error))
    return found[1] if found else None


def _timed_out(error: Exception) -> bool:
    return re.search(r"timed ?out", str(error), re.IGNORECASE) is not None
