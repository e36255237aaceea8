"""`metasense stage`"""

import os
from argparse import Namespace

from threadpoolctl import threadpool_limits

from metasense.errors import MetasenseError
from metasense.pipeline import paths
from metasense.pipeline.graph import check_graph
from metasense.pipeline.params_file import load_params
from metasense.stages import code

_THREAD_VARIABLES = ("MKL_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def run(arguments: Namespace) -> None:
    # Every stage checks all the params, so a late stage's typo stops the first that runs.
    params = load_params(paths.PARAMS)
    check_graph(params)
    stage = arguments.name
    if stage not in (names := params.stages()):
        raise MetasenseError(f"There is no stage {stage}. These params give {', '.join(names)}.")
    # Huge pages spare torch a page fault for every 4 KB of each batch's activations.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Numerical libraries read these when they are imported, so the imports below wait.
    if threads := params.hardware.threads:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        threadpool_limits(threads)  # for NumPy, which checking a policy's name has imported
    if arguments.shard is not None:
        from metasense.pipeline.runner import run_shard

        run_shard(stage, params, arguments.shard)
    elif stage == "code":
        # It has nothing for MLflow, whose import alone would take several times as long.
        code.run()
    else:
        from metasense.pipeline.runner import run_stage

        run_stage(stage, params)
