# A tag such as v0.2.0 publishes the image, the chart, the plugin, its krew manifest and their checksums.
# The steps only install tools, log in and call scripts, which docs/releasing.md describes.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: deploy/release/check-version.sh "$GITHUB_REF_NAME"

  plugin:
    needs: version
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {platform: darwin-amd64, runner: macos-15, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - name: Build and pack the plugin
        run: |
          binary=$(deploy/release/build-plugin.sh "$TARGET")
          deploy/release/pack-plugin.sh "$PLATFORM" "$binary" dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/*
          if-no-files-found: error

  image:
    needs: version
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: deploy/release/build-image.sh "ghcr.io/${GITHUB_REPOSITORY,,}" "$ARCH"
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - run: deploy/release/push-image.sh "ghcr.io/${GITHUB_REPOSITORY,,}" "$ARCH"

  publish:
    needs: [plugin, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Make the chart, the krew manifest and the checksums
        run: |
          deploy/release/package-chart.sh "ghcr.io/${GITHUB_REPOSITORY,,}" dist
          deploy/krew/manifest.sh "$GITHUB_REF_NAME" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" dist >dist/headroom.yaml
          deploy/release/checksums.sh dist
      - name: Log in
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Publish
        run: |
          deploy/release/join-images.sh "ghcr.io/${GITHUB_REPOSITORY,,}"
          deploy/release/push-chart.sh "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts" dist
          deploy/release/create-release.sh "$GITHUB_REF_NAME" dist
