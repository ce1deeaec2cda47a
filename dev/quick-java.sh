#!/bin/bash
# quick-java.sh FOLDER JAVA_HOME SPARK_HOME PYTHON
# Makes a JAVA_HOME for the tests, whose Spark JVMs start from a class archive: they start hundreds.
set -euo pipefail
folder=$1 java_home=$2 spark=$3 python=$4
rm -rf "$folder"
mkdir -p "$folder/bin"
cd "$folder"
ln -s "$java_home/release" release

# The classes of a local job, and those of the ways to HDFS and YARN.
cat > job.py <<'END'
from pyspark.sql import SparkSession, functions
spark = SparkSession.builder.enableHiveSupport().getOrCreate()
spark.range(4).select(functions.udf(str)("id")).distinct().collect()
spark.sparkContext.range(4).saveAsTextFile("out")
spark.sparkContext.textFile("out").count()
END
JAVA_HOME=$java_home SPARK_HOME=$spark SPARK_LOCAL_IP=127.0.0.1 PYSPARK_PYTHON=$python "$spark/bin/spark-submit" \
    --master 'local[1]' --driver-java-options "-XX:DumpLoadedClassList=classes -XX:TieredStopAtLevel=1" job.py 2> job.log
for jar in "$spark"/jars/{spark-yarn,spark-core,spark-network-common,hadoop-client}[-_]*.jar; do
    "$java_home/bin/jar" tf "$jar"
done | grep -E '^org/apache/(spark/(deploy/yarn|executor|network|rpc|scheduler/cluster)|hadoop/(hdfs|io/retry|ipc|net|security|thirdparty/protobuf|yarn/(api|client|ipc|proto|security|util)))/' |
    sed -n 's/\.class$//p' >> classes
"$java_home/bin/java" -Xshare:dump -XX:+UseSerialGC -XX:SharedClassListFile=classes \
    -XX:SharedArchiveFile=spark.jsa -cp "$spark/jars/*" > dump.log
rm -rf job.py out classes spark-warehouse metastore_db derby.log

cat > bin/java <<END
#!/bin/bash
java='$java_home/bin/java' archive='$folder/spark.jsa' jars='$spark/jars/*'
END
cat >> bin/java <<'END'
# A JVM whose classes the product lists or shares is left as it is.
case $* in *-XX:Shared* | *-XX:DumpLoaded* | *spark.launcher.Main*) exec "$java" "$@" ;; esac
words=("$@")
if [[ $1 == -cp && $2 == *"$jars"* ]]; then
    words[1]=$jars:$2
elif [[ $1 != -cp && $CLASSPATH == *"$jars"* ]]; then
    CLASSPATH=$jars:$CLASSPATH
else
    exec "$java" "$@"
fi
exec "$java" -XX:SharedArchiveFile="$archive" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC "${words[@]}"
END
chmod 755 bin/java
