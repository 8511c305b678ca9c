"""The SQLAlchemy dialect for URLs of the form flightlake://host:port."""

# The server has PostgreSQL's ON CONFLICT, so it shares that dialect's construct.
from sqlalchemy.dialects.postgresql import insert

from flightlake.sqlalchemy._dialect import FlightlakeDialect

__all__ = ["FlightlakeDialect", "insert"]
