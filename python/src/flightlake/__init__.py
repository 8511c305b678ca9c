"""Connects to a flightlake server through the stock ADBC driver, and sends it data frames."""

from flightlake._connect import DEFAULT_PORT, connect
from flightlake._write import write

__all__ = ["DEFAULT_PORT", "connect", "write"]
