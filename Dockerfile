FROM python:3.13.7-slim-bookworm

RUN useradd --uid 10001 --create-home pyrafill \
    && install -d -o pyrafill -m 700 /data /var/cache/pyrafill

COPY pyproject.toml constraints.txt README.md /src/
COPY app /src/app
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[dask,parquet,postgres]" \
    && rm -r /src

# Where the root file system is read-only, numba falls back on XDG_CACHE_HOME.
ENV NUMBA_CACHE_DIR=/var/cache/pyrafill \
    XDG_CACHE_HOME=/data/cache \
    PYRAFILL_DATABASE_URL=sqlite:////data/pyrafill.db \
    PYRAFILL_HOST=0.0.0.0 \
    PYRAFILL_PORT=8000

USER 10001
WORKDIR /home/pyrafill
RUN pyrafill compile

VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=3m --interval=10s --timeout=5s \
    CMD ["python", "-c", "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/readyz' % os.environ['PYRAFILL_PORT'])"]
CMD ["pyrafill", "serve"]
