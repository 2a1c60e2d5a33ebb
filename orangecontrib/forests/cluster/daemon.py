"""What Spark forks its Python workers from, in place of its own `pyspark.daemon`.

Running it imports the add-on. So that happens once for an executor, and not again in every worker,
such as those that replace the workers of a cancelled job.
"""

import gc

from ..engine.jit import load_numba

if __name__ == "__main__":
    from pyspark.daemon import manager

    load_numba()
    gc.freeze()  # Spark collects garbage after every task, which would go through all that was imported
    manager()
