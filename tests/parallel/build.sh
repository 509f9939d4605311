#!/bin/sh
# Rebuilds every .wasm. Needs clang-19 with lld, and rustc with wasm32-unknown-unknown.
set -eu
cd "$(dirname "$0")"

for name in idioms polybench products serial shapes; do
    clang-19 --target=wasm32 -O3 -msimd128 -mbulk-memory -nostdlib -Wl,--no-entry -Wl,--strip-debug \
        "src/$name.c" -o "$name.wasm"
done
clang-19 --target=wasm32 -O2 -fno-unroll-loops -fwrapv -mbulk-memory -nostdlib -Wl,--no-entry -Wl,--strip-debug \
    -Wl,-z,stack-size=1024,--initial-memory=262144 src/dependent.c -o dependent.wasm
clang-19 --target=wasm32 -O3 -msimd128 -mbulk-memory -nostdlib -Wl,--no-entry -Wl,--strip-debug \
    -Wl,-z,stack-size=1024,--initial-memory=1048576 src/patterns.c -o patterns.wasm
for name in appends slices; do
    rustc --edition 2021 --target wasm32-unknown-unknown --crate-type cdylib -C opt-level=3 -C panic=abort \
        -C strip=debuginfo -C lto -C target-feature=+simd128 "src/$name.rs" -o "$name.wasm"
done
chmod 644 ./*.wasm
