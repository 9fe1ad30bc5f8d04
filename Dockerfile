# EXTRAS is empty for the scorer and the replay; else "[dashboard]" or "[train]".
FROM python:3.12-slim AS build
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/fraudstream \
    && /opt/fraudstream/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}"

FROM python:3.12-slim
# LightGBM needs the OpenMP library, which neither its wheel nor the slim image contains.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
# A new named volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --create-home fraudstream \
    && install --directory --owner fraudstream /feed /models
COPY --from=build /opt/fraudstream /opt/fraudstream
ENV PATH="/opt/fraudstream/bin:$PATH"
USER 10001
WORKDIR /home/fraudstream
ENTRYPOINT ["fraudstream"]
CMD ["--help"]
