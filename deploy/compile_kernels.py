"""Fills the kernel cache while the image is built, so that no container waits for a compiler."""

from stream_app import build_tree
from stream_app.demo.flights import DELAY, read_flights
from stream_app.job.ingest import timestamp_merge
from stream_app.job.labels import pairing
from stream_app.job.stream.managed import warm_up
from stream_app.records.formats import json_columns, protobuf_columns

warm_up(boost=True, on_compile=lambda: None)
pairing.compile_kernels()
timestamp_merge.compile_kernels()
json_columns.compile_kernels()
protobuf_columns.compile_kernels()
flights = read_flights(2_000)
for target in (DELAY, "carrier"):
    build_tree(flights, target, max_depth=3).predict(flights)
