"""Imported by the process that workers are forked from, so that a restart costs next to nothing."""

import stream_app.job.rebuild.worker
import stream_app.job.worker  # noqa: F401
from stream_app import id3
from stream_app.models import stream

stream.compile_kernels()
id3.compile_kernels()
