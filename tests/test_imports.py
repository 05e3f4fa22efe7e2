"""No files import each other in a circle, even inside functions or under TYPE_CHECKING."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("restive", exclude_type_checking_imports=False, cache_dir=None)
    importers = {name: graph.find_modules_that_directly_import(name) for name in graph.modules}
    try:
        TopologicalSorter(importers).prepare()
    except CycleError as error:
        pytest.fail("Each of these imports the next: " + " -> ".join(error.args[1]))
