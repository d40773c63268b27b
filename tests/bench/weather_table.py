"""The CSV that the cloud peers make of one weather file."""

import csv
import io
from typing import Any


def weather_table(record: dict[str, Any]) -> str:
    table, coord, sky = io.StringIO(), record["coord"], record["weather"][0]["main"]
    row = [record["name"], record["dt"], coord["lon"], coord["lat"], record["main"]["temp"], sky]
    csv.writer(table).writerows([["name", "dt", "lon", "lat", "temp", "sky"], row])
    return table.getvalue()
