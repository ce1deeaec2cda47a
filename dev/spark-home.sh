#!/bin/sh
# Usage: spark-home.sh FOLDER VERSION. Lays PyPI's pyspark out as Apache's release archive is.
set -eu
home=$1 version=$2
rm -rf "$home" "$home.download"
$PIP_INSTALL --no-deps --no-cache --target "$home.download" "pyspark==$version"
mkdir -p "$home/conf" "$home/python"
package=$home.download/pyspark
mv "$package/bin" "$package/sbin" "$package/jars" "$home"
mv "$package/python/lib" "$home/python"
rm -rf "$package/python" "$package/data" "$package/examples"
mv "$package" "$home/python"
chmod +x "$home"/bin/* "$home"/sbin/*
echo "Spark $version" > "$home/RELEASE"
rm -rf "$home.download"
