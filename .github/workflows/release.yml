name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/ci.yml
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the tag against Cargo.toml
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: packaging/build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
  # Apart from the build, so that no dependency's build script sees a token that can write.
  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes --draft
        env:
          GH_TOKEN: ${{ github.token }}
