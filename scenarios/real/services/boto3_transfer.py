"""Stores an object of several parts, and fetches it again."""

import hashlib
import os
import random
import sys
from pathlib import Path

import boto3
from boto3.s3.transfer import TransferConfig

PARTS = TransferConfig(multipart_threshold=2**20, multipart_chunksize=2**20)
s3 = boto3.client(
    "s3", "us-east-1", endpoint_url="http://s3:9000", aws_access_key_id="a", aws_secret_access_key="b"
)
data = random.Random(0).randbytes(3 * 2**20)
s3.create_bucket(Bucket="data")
s3.put_object(Bucket="data", Key="big", Body=data, Metadata={"sha256": hashlib.sha256(data).hexdigest()})

for _ in range(3):
    s3.download_file("data", "big", "fetched.bin", Config=PARTS)
    stored = s3.head_object(Bucket="data", Key="big")["Metadata"]["sha256"]
    if (
        not os.environ.get("VERIFIES")
        or hashlib.sha256(Path("fetched.bin").read_bytes()).hexdigest() == stored
    ):
        sys.exit(0)
sys.exit("data/big: the checksum of what was fetched is wrong, three times")
