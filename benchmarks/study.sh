#!/bin/bash
# The study in docs/comparison.md: benchmarks/study.sh FOLDER [WORKERS FOR EACH FAMILY]
# It takes over an hour of one core's time. Run again, it goes on from its finished pieces.
set -u
folder=$1 workers=${2:-1} jobs=() status=0
mkdir -p "$folder"
for family in elasticity burgers helmholtz; do
    OMP_NUM_THREADS=1 lampinn compare $family --interior 640 --boundary 32 --backend cpu \
        --workers "$workers" --out "$folder/$family" 2>>"$folder/$family.log" &
    jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job" || status=1; done
exit $status
