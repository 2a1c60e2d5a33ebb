"""Training and predicting on Apache Spark, with the engine inside the executors. No Qt.

pyspark is imported when a connection is first used.
"""

from .connection import Connection
from .maps import on_spark
from .prediction import Written, predict_to_parquet
from .sessions import disconnect
from .sources import open_source
from .table import SparkTable, open_table
from .training import Trained, train

__all__ = [
    "Connection",
    "SparkTable",
    "Trained",
    "Written",
    "disconnect",
    "on_spark",
    "open_source",
    "open_table",
    "predict_to_parquet",
    "train",
]
