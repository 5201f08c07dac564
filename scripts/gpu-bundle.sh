#!/usr/bin/env bash
# Packs what is built, the benchmark and the kernel cache into build/gpu-bundle.tar.xz.
set -euo pipefail
shopt -s nullglob

readonly archive=build/gpu-bundle.tar.xz
readonly archive_limit=$((25 << 20))
readonly cache_limit=$((48 << 20)) # Before compression. The newest entries go first.
readonly cache=${STOKER_CACHE:-$HOME/.cache/stoker}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage"/{ours,theirs}/gpu-bundle/lib "$stage"/ours/gpu-bundle/{bin,cache}
readonly ours=$stage/ours/gpu-bundle

for file in build/bin/* build/lib/*.so*; do
  if [[ -L $file ]]; then
    cp -P "$file" "$ours/${file#build/}"
  else
    strip -o "$ours/${file#build/}" "$file"
  fi
done
git ls-files -z --cached --others --exclude-standard bench examples/digits |
  xargs -0 -r cp --parents -t "$ours"
cp scripts/gpu-bundle-run.sh "$ours/run"
if [[ -d $cache ]]; then
  (cd "$cache" && find . -type f -printf '%T@ %s %p\n' | sort -rn |
    awk -v limit=$cache_limit '(total += $2) <= limit { print $3 }' |
    xargs -r cp -p --parents -t "$ours/cache")
fi

# Libraries that not every Linux has. They seldom change and are slow to compress, so their part of
# the archive is kept: xz streams concatenate, and so do tar files less their two closing blocks.
mapfile -t libraries < <(ldd build/bin/* build/lib/*.so | awk '$3 ~ /^\/(usr\/)?lib/ { print $3 }' |
  grep -vE '/(libc|libm|libdl|libpthread|librt|libgcc_s|libstdc\+\+|libcuda)\.so' | sort -u)
prefix=build/gpu-bundle-$(stat -Lc '%n %s %Y' "${libraries[@]}" | sha256sum | cut -c1-16).xz
if [[ ! -f $prefix ]]; then
  cp -L "${libraries[@]}" "$stage/theirs/gpu-bundle/lib"
  tar -C "$stage/theirs" -b1 -c gpu-bundle | head -c -1024 | xz -3 >"$stage/prefix"
  mv "$stage/prefix" "$prefix"
fi

# The programs share most of their code, which a large dictionary finds.
{ cat "$prefix" && tar -C "$stage/ours" --sort=name -c gpu-bundle | xz --lzma2=preset=1,dict=64MiB; } >$archive

size=$(stat -c %s $archive)
echo "$archive: $(numfmt --to=iec-i --suffix=B "$size")"
if ((size > archive_limit)); then
  echo "That is over 25 MiB. Remove programs from build/bin, or entries from $cache." >&2
  exit 1
fi
