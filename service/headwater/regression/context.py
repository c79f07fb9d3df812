"""What the regression operations run on, in the API and in a worker alike."""

from headwater.engine.runtime import Runtime
from headwater.regression.loading import RegressionCache
from headwater.regression.thread_pool import AnalysisPool
from headwater.schemas.datasets import TableSource
from headwater.tables.sources import open_table
from headwater.tables.table import Table


class Context:
    def __init__(self, runtime: Runtime, pool: AnalysisPool) -> None:
        self.runtime, self.pool = runtime, pool
        self.settings, self.storage = runtime.settings, runtime.storage
        self.cache = RegressionCache(runtime.storage.catalog)

    def open_table(self, source: TableSource) -> Table:
        return open_table(source, self.storage.datasets, self.settings)
