# Untested: see docs/how-to/install.md.
FROM python:3.13-slim AS build
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /source

FROM python:3.13-slim
COPY --from=build /wheels /wheels
RUN pip install --no-cache-dir /wheels/*.whl \
    && useradd --create-home --uid 1000 rltab \
    && install -d -o rltab -g rltab /data
# Numba reads only a cache that it can write to, and `docker run --user` may name anyone.
ENV NUMBA_CACHE_DIR=/var/cache/rltab
RUN rltab compile && chmod -R a+rwX "$NUMBA_CACHE_DIR"
# Matplotlib wants a folder even when `docker run --user` leaves no home.
ENV MPLCONFIGDIR=/tmp/matplotlib
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["rltab"]
CMD ["--help"]
