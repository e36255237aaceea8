"""`metasense check`"""

from argparse import Namespace

from metasense.pipeline import paths
from metasense.pipeline.dvc_locks import remove_cut_files
from metasense.pipeline.graph import check_graph
from metasense.pipeline.params_file import load_params
from metasense.pipeline.stamp import warn_of_stale_stamp


def run(_: Namespace) -> None:
    remove_cut_files()
    warn_of_stale_stamp()
    params = load_params(paths.PARAMS)
    check_graph(params)
    print(f"{paths.PARAMS} is valid (profile {params.profile}).")
