#!/usr/bin/env bash
# The `run` script of a GPU bundle. It needs a driver and NVRTC, and for `bench` PyTorch.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")

usage() {
  cat <<'TEXT'
Usage: run COMMAND [ARGUMENT...]

  suite [FILTER [PROGRAM...]]     the GPU cases, or those of a GoogleTest filter, on every core
  memcheck [FILTER [PROGRAM...]]  the same under compute-sanitizer; also initcheck and racecheck
  bench [OPTION...]               the benchmark; --help lists the options
  exec COMMAND...                 any command, with the bundle's programs on the path
  save-cache FILE.tar.xz          kernels and timings, to unpack into the cache of the next bundle

JOBS is the number of processes, and LIMIT the seconds that one may take.
TEXT
}

# NVRTC is in a toolkit, or among PyTorch's dependencies.
packages=$(python3 -c 'import sysconfig; print(sysconfig.get_path("platlib"))' || true)
export LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}:/usr/local/cuda/lib64:$packages/nvidia/cu13/lib
export PATH=$here/bin:$PATH
export STOKER_CACHE=${STOKER_CACHE:-$here/cache}

# suite WRAPPER [FILTER [PROGRAM...]] prints the log of each shard that fails, then the totals.
suite() {
  local wrapper=$1 filter=${2:-*Cuda*:*cuda*:*Gpu*:*gpu*:sm*_*} programs=("${@:3}")
  local jobs=${JOBS:-$(nproc)} logs program cases shards shard status=0
  ((${#programs[@]})) || programs=("$here"/bin/*_test)
  logs=$(mktemp -d)
  for program in "${programs[@]##*/}"; do
    cases=$("$program" --gtest_list_tests --gtest_filter="$filter" | grep -c '^  ' || true)
    shards=$((cases < jobs ? cases : jobs))
    for ((shard = 0; shard < shards; ++shard)); do
      printf '%s\0' "GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard OMP_NUM_THREADS=2 \
        timeout ${LIMIT:-240} $wrapper $program --gtest_filter=${filter@Q} >$logs/$program.$shard 2>&1 ||
        { echo \"$program, shard $shard, ended with status \$?\" >>$logs/$program.$shard; exit 1; }"
    done
  done | xargs -0 -r -n1 -P"$jobs" bash -c || status=1
  # A passing case prints nothing; one that crashed shows as the last that started.
  find "$logs" -type f -print0 | sort -z | xargs -0 -r cat | awk '
    /^\[ RUN      \]/      { text = $0; running = 1; next }
    /^\[       OK \]/      { ++passed; running = 0; if (text ~ /\n=====/) print text; next }
    /^\[  SKIPPED \].*ms\)/ { ++skipped; running = 0; next }
    /^\[  FAILED  \].*ms\)/ { ++failed; running = 0; print text "\n" $0; next }
    /ended with status/    { if (running) { ++failed; print text }; running = 0; print; next }
    running                { text = text "\n" $0; next }
    /^=========/ && !/COMPUTE-SANITIZER|SUMMARY: 0 / { print }
    END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped }'
  rm -r "$logs"
  return $status
}

command=${1:-}
shift || true
case $command in
  suite) suite "" "$@" ;;
  memcheck | initcheck | racecheck)
    suite "compute-sanitizer --tool $command --error-exitcode 9 --print-limit 5 \
      --require-cuda-init no --report-api-errors no" "$@"
    ;;
  bench) PYTHONPATH=$here PYTHONUNBUFFERED=1 exec python3 -m bench --stoker "$here/bin/stoker" "$@" ;;
  exec) exec "$@" ;;
  save-cache) tar -C "$STOKER_CACHE" -c . | xz -T0 --lzma2=preset=1,dict=32MiB >"$1" ;;
  *)
    usage >&2
    exit 2
    ;;
esac
