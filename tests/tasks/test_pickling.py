"""Dask receives a task by value, together with the globals that it refers to."""

import cloudpickle

from tillwise.runtime.process import enable_lazy_import_pickling

TASK_MODULE = """
lazy from math import isqrt

def compute_root(number):
    return isqrt(number)
"""


def test_a_function_that_refers_to_an_unresolved_lazy_import_can_be_pickled():
    module_globals = {"__name__": "not_importable"}
    exec(TASK_MODULE, module_globals)
    enable_lazy_import_pickling()
    compute_root = cloudpickle.loads(cloudpickle.dumps(module_globals["compute_root"]))
    assert compute_root(49) == 7
