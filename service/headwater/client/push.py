"""The client's methods that move a version between servers."""

import uuid
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from headwater.client.resources import File, Resources, path_of
from headwater.schemas.jobs import Job


class PushCalls(Resources):
    def upload_model(self, name: str, path: File, *, wait: bool = True, **options: Any) -> Job:
        """Store the zip of `download_model` as a new version of `name`."""
        key = {"Idempotency-Key": options.pop("idempotency_key", None) or uuid.uuid4().hex}
        route = path_of("models", name) + "/versions"
        with Path(path).open("rb") as file:

            def rewound() -> BinaryIO:
                file.seek(0)
                return file

            reply = self._connection.send(
                "POST", route, content=rewound, params=options, headers=key
            )
        job = Job.model_validate_json(reply.content)
        return self.wait(job) if wait else job

    def push(
        self,
        model: str,
        to: "PushCalls",
        name: str | None = None,
        *,
        wait: bool = True,
        **options: Any,
    ) -> Job:
        """Copy `name` or `name@3` to the server of another client. The job is that server's."""
        with TemporaryDirectory() as folder:
            self.download_model(model, archive := Path(folder, "version.zip"))
            return to.upload_model(name or model.partition("@")[0], archive, wait=wait, **options)
