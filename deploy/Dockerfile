# Build from the repository's root: docker build -f deploy/Dockerfile -t treewire .
FROM python:3.11-slim

# Kernels are compiled for a generic processor, so that they serve on any node.
ENV NUMBA_CACHE_DIR=/opt/kernels \
    NUMBA_CPU_NAME=generic \
    PYTHONUNBUFFERED=1

RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[msk]"

RUN useradd --uid 10001 --create-home treewire \
    && install --directory --owner treewire /opt/kernels /data
USER 10001
WORKDIR /data
RUN --mount=type=bind,source=deploy/compile_kernels.py,target=/compile_kernels.py \
    python /compile_kernels.py

# Only a port that is published can be reached from outside the container's network.
ENV TREEWIRE_HTTP_HOST=0.0.0.0 \
    TREEWIRE_HTTP_PORT=8080 \
    TREEWIRE_DATA_DIR=/data
EXPOSE 8080
ENTRYPOINT ["treewire"]
CMD ["worker"]
