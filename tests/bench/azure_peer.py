"""What people write with azure-storage-blob and jsonschema: a loop over raw in CONTAINER. It prints its seconds."""

import ast
import json
import os
import time

import jsonschema
from azure.storage.blob import ContainerClient
from weather_table import weather_table

container = ContainerClient.from_connection_string(
    os.environ["AZURE_STORAGE_CONNECTION_STRING"], os.environ["CONTAINER"]
)
validator = jsonschema.Draft202012Validator(json.loads(container.download_blob("config/schema.json").readall()))

started = time.perf_counter()
for key in container.list_blob_names(name_starts_with="raw/"):
    record, name = ast.literal_eval(container.download_blob(key).readall().decode()), key.removeprefix("raw/")
    validator.validate(record)
    container.upload_blob(f"silver/{name}", json.dumps(record), overwrite=True)
    container.upload_blob(f"csv/weather/{name}.csv", weather_table(record), overwrite=True)
    container.delete_blob(key)
print(time.perf_counter() - started)
