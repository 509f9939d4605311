#!/bin/sh
# Rebuilds every .wasm. Needs clang-19 with lld, Debian 12's wasi-libc, and asc.
set -eu
cd "$(dirname "$0")"

# None of these has names or exports its allocator.
clang-19 --target=wasm32-wasi --sysroot=/usr -O2 -mbulk-memory -mexec-model=reactor -s mirror.c -o mirror_wasi_libc.wasm
for runtime in stub incremental; do
    asc mirror.ts -O3 --runtime $runtime -o "mirror_assemblyscript_$runtime.wasm"
done

for level in O0 Os O3; do
    clang-19 --target=wasm32 -$level -msimd128 -fno-strict-aliasing -nostdlib -Wl,--no-entry -s pointees.c \
        -o "pointees_$level.wasm"
done
chmod 644 ./*.wasm
