# A tag such as v0.1.0 publishes the image and the chart to this repository's packages, and the wheel as a release.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: azure/setup-helm@v4
      - name: Lint and test
        run: env -u CI make lint test  # without CI, a test whose program is missing is skipped
      - name: Build the wheel and the chart
        run: |
          .venv/bin/python -m pip wheel --no-deps --wheel-dir dist .
          sed -i "s|^  repository: .*|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" deploy/chart/values.yaml
          helm package deploy/chart --destination dist
      - name: Check that both have the tag's version
        run: ls "dist/queuesight-${GITHUB_REF_NAME#v}"{.tgz,-py3-none-any.whl}
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Try the image with a read-only root and an arbitrary UID
        run: |
          docker buildx build --load --tag queuesight .
          docker run --detach --read-only --tmpfs /tmp --cap-drop ALL --user 1000650000:0 \
            --publish 127.0.0.1:8000:8000 queuesight queuesight serve --demo
          curl --fail --retry 30 --retry-delay 2 --retry-all-errors http://127.0.0.1:8000/readyz
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --sbom true \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" .
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push dist/*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the wheel
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
