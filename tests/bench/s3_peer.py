"""What people write with boto3, on the bucket in BUCKET: `s3_peer.py loop|copy`.

loop     converts the weather files in raw with jsonschema, one at a time; prints its seconds
copy     downloads raw/data.jsonl into the current folder and uploads it again; prints its seconds
"""

import ast
import json
import os
import sys
import time

import boto3
import jsonschema
from weather_table import weather_table

BUCKET = os.environ["BUCKET"]
s3 = boto3.client("s3")
schema = json.load(s3.get_object(Bucket=BUCKET, Key="config/schema.json")["Body"])
validator = jsonschema.Draft202012Validator(schema)


def move(key: str) -> None:
    record = ast.literal_eval(s3.get_object(Bucket=BUCKET, Key=key)["Body"].read().decode())
    validator.validate(record)
    name = key.removeprefix("raw/")
    s3.put_object(Bucket=BUCKET, Key=f"silver/{name}", Body=json.dumps(record))
    s3.put_object(Bucket=BUCKET, Key=f"csv/weather/{name}.csv", Body=weather_table(record))
    s3.delete_object(Bucket=BUCKET, Key=key)


def loop() -> None:
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="raw/"):
        for listed in page["Contents"]:
            move(listed["Key"])


def copy() -> None:
    s3.download_file(BUCKET, "raw/data.jsonl", "data.jsonl")
    s3.upload_file("data.jsonl", BUCKET, "silver/data.jsonl")


if __name__ == "__main__":
    started = time.perf_counter()
    {"loop": loop, "copy": copy}[sys.argv[1]]()
    print(time.perf_counter() - started)
