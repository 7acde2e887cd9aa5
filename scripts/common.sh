# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=${GG_VENV:-$PWD/.venv}
reports=$PWD/build/reports
# shellcheck disable=SC2034
jobs=${GG_JOBS:-$(nproc)}

# Puts the Python tools and the built package within reach.
activate() {
  export PATH=$venv/bin:$PATH PYTHONPATH=$PWD/build/python
  # Triton, which comes with PyTorch, has a ptxas for machines without a CUDA toolkit.
  local folder
  for folder in "$venv"/lib/python3*/site-packages/triton/backends/nvidia/bin; do
    if [[ -d $folder ]]; then PATH=$PATH:$folder; fi
  done
}

# Starts an empty report, unless a calling script has started one.
begin_report() {
  if [[ -z ${GG_REPORT_OWNER:-} ]]; then
    export GG_REPORT_OWNER=$$
    rm -rf "$reports"
    mkdir -p "$reports"
  fi
}

# step NAME COMMAND...: a failure is recorded, and the next step still runs.
step() {
  local name=$1 start=$SECONDS status=0
  shift
  printf '\n==> %s\n' "$name"
  mkdir -p "$reports/$name"
  "$@" || status=$?
  echo "$status $((SECONDS - start))" >"$reports/$name/status"
}

# The script that began the report prints it, and fails if a step did.
end_report() {
  if [[ $GG_REPORT_OWNER == "$$" ]]; then python3 scripts/report.py "$reports"; fi
}
