"""Whether the caller may change a model or take a name, checked in the write transaction."""

import sqlalchemy as sa

from headwater.schemas.jobs import UNFINISHED
from headwater.storage.callers import current_caller, name_not_owned
from headwater.storage.schema import jobs, models, policies


def check_model_owner(connection: sa.Connection, name: str) -> None:
    owner = connection.scalar(sa.select(models.c.owner).filter_by(name=name))
    if not current_caller.get().owns(owner):
        raise name_not_owned(name)


def check_may_publish(connection: sa.Connection, name: str) -> None:
    """A member may add a version to its own model, or to a name that is free."""
    caller = current_caller.get()
    if caller.role == "admin":
        return
    model = connection.execute(models.select().filter_by(name=name)).first()
    # The name of an admin's deleted model stays reserved, because apps may still send texts to it.
    if model and (model.live_version or model.owner is None):
        check_model_owner(connection, name)
        return
    others_job = jobs.c.status.in_(UNFINISHED) & jobs.c.owner.is_distinct_from(caller.owner)
    claims = [sa.exists().where(jobs.c.name == name, others_job)]
    # A former --model flag of this name may have left labels or traffic.
    claims += [sa.exists().where(t.c[p.model] == name) for t, p in policies() if p.model]
    if connection.scalar(sa.select(sa.or_(*claims))):
        raise name_not_owned(name)
