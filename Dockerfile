FROM python:3.11.14-slim-bookworm AS build
# For a GPU, name one of PyTorch's CUDA builds: --build-arg TORCH=cu130
ARG TORCH=cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/${TORCH}
ENV PIP_NO_CACHE_DIR=1
WORKDIR /src
RUN python -m venv /opt/headwater
COPY constraints.txt ./
RUN /opt/headwater/bin/pip install ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} -c constraints.txt torch
COPY pyproject.toml README.md LICENSE ./
COPY models ./models
COPY service ./service
RUN /opt/headwater/bin/pip install -c constraints.txt ".[export]"

FROM python:3.11.14-slim-bookworm
RUN useradd --uid 10001 --create-home headwater && install -d -o headwater /data
COPY --from=build /opt/headwater /opt/headwater
ENV PATH=/opt/headwater/bin:$PATH
ENV HEADWATER_HOST=0.0.0.0
ENV HEADWATER_PORT=8000
ENV HEADWATER_DATA_DIR=/data/headwater
ENV HF_HOME=/data/huggingface
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=5m CMD python -c "import os, httpx; httpx.get(f'http://127.0.0.1:{os.environ[\"HEADWATER_PORT\"]}/readyz', trust_env=False).raise_for_status()"
ENTRYPOINT ["headwater"]
CMD ["serve"]
