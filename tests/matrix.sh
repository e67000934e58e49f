#!/usr/bin/env bash
# For each release of PySpark: install the last commit from its git URL, beside that release and
# outside the checkout, and run the demo and the RDD and SQL tests. Arguments name other releases.
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
[[ $# -gt 0 ]] || set -- '3.5.*' '4.0.*' '4.*'
failed=0
for release; do
    home=$(mktemp -d)
    (
        set -e
        cd "$home"
        "${PYTHON:-python3}" -m venv venv
        PATH=$home/venv/bin:$PATH
        install() { pip install --quiet --disable-pip-version-check "$@"; }
        install "pyspark==$release"
        before=$(pip freeze | grep '^pyspark==')
        install "vaws-spark[delta] @ git+file://localhost$root"
        [[ $(pip freeze | grep '^pyspark==') == "$before" ]]
        echo "== $before"
        vaws demo | grep 'Excluded: executor'
        install -c <(grep -v '^py\(spark\|4j\)' "$root/constraints.txt") \
            duckdb duckdb-extension-tpch hypothesis pandas pytest pytest-timeout setuptools tpchgen-cli
        cd "$root"
        pytest -q -p no:cacheprovider tests/on_cluster tests/dataframes
    )
    [[ $? -eq 0 ]] || failed=1
    rm -rf "$home"
done
exit $failed
