name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    # The runner has a Docker engine, so the shared broker is testcontainers' KafkaContainer.
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - run: .ci/run

  deploy:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      TREEWIRE_TARGET: arr_delay
    steps:
      - uses: actions/checkout@v4
      - name: Render the Kubernetes manifests
        run: kubectl kustomize deploy/kubernetes
      - name: Test the alert rules
        run: >
          docker run --rm --volume "$PWD/deploy/prometheus:/rules" --entrypoint promtool
          prom/prometheus:v3.5.0 test rules /rules/alerts_test.yml /rules/model_alerts_test.yml
      - name: Bring the stack up
        run: docker compose up --build --wait --wait-timeout 300 --scale worker=2
      - name: Learn the flights
        timeout-minutes: 5
        run: |
          docker compose exec -T rebuild treewire send - < stream_app/demo/flights.csv.gz
          rows=$(zcat stream_app/demo/flights.csv.gz | tail -n +2 | wc -l)
          until docker compose exec -T serve treewire show --json | jq --exit-status ".records == $rows"; do sleep 5; done
          docker compose exec -T serve treewire watch --learner id3 --count 1
          curl --fail --json '{"distance": 500}' http://127.0.0.1:8080/models/default/predict
      - if: failure()
        run: docker compose logs
