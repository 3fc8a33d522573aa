"""The one feature engine, and the decision table that it makes from a cohort."""

from typing import TYPE_CHECKING

from forkpoint.base.exports import lazy_exports

if TYPE_CHECKING:
    from forkpoint.features.studies import Hypotension, Sepsis
    from forkpoint.features.study import decision_table
    from forkpoint.features.table import DecisionTable
    from forkpoint.features.table_files import read_table, write_table
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "DecisionTable": "table",
            "Hypotension": "studies",
            "Sepsis": "studies",
            "decision_table": "study",
            "read_table": "table_files",
            "write_table": "table_files",
        },
    )

__all__ = ["DecisionTable", "Hypotension", "Sepsis", "decision_table", "read_table", "write_table"]
