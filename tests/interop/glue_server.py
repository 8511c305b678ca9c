"""Runs moto on the port that is its argument, with the check of VersionId that Glue makes and moto leaves out."""

import sys

from moto.core.exceptions import JsonRESTError
from moto.glue.responses import GlueResponse
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

update_unchecked = GlueResponse.update_table


def update_table(self):
    table = self.glue_backend.get_table(self._get_param("DatabaseName"), self._get_param("TableInput")["Name"])
    if self._get_param("VersionId") not in (None, table.as_dict()["VersionId"]):
        raise JsonRESTError("ConcurrentModificationException", "the table has another version")
    return update_unchecked(self)


GlueResponse.update_table = update_table
run_simple("127.0.0.1", int(sys.argv[1]), DomainDispatcherApplication(create_backend_app))  # One request at a time.
