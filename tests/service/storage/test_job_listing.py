from headwater.jobs.listing import page_of_jobs
from headwater.jobs.queue import JobQueue
from headwater.storage import schema


def test_pages_cover_every_job_once_even_with_equal_times(settings, storage):
    queue = JobQueue(settings, storage)
    ids = [queue.submit("any", {}).id for _ in range(5)]
    storage.database.change(
        schema.jobs.update().where(schema.jobs.c.id.in_(ids[:4])).values(created=1.5)
    )
    pages = [page_of_jobs(storage.database, None, 2, None, full=False)]
    while cursor := pages[-1].next_cursor:
        pages.append(page_of_jobs(storage.database, None, 2, cursor, full=False))
    assert [job.id for page in pages for job in page.data] == [
        ids[4],
        *sorted(ids[:4], reverse=True),
    ]
