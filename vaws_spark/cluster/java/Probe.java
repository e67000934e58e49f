package vaws;

import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.spark.*;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.rdd.RDD;

/** Runs on executors. Each task waits, and then yields its executor's id, Spark and Java. */
class Probe extends RDD {
  static final long serialVersionUID = 1;

  final int size;
  final long millis;

  Probe(SparkContext sc, int size, long millis) {
    super(sc, PythonUtils.toSeq(new ArrayList()), Shuffle.BYTES);
    this.size = size;
    this.millis = millis;
  }

  public Partition[] getPartitions() { return Blocks.numbered(size); }

  public scala.collection.Iterator compute(Partition partition, TaskContext context) {
    java.util.concurrent.locks.LockSupport.parkNanos(millis * 1000000);
    String text = SparkEnv.get().executorId() + " " + SparkBuildInfo$.MODULE$.spark_version() + " "
        + System.getProperty("java.specification.version");
    return scala.collection.JavaConverters.asScalaIterator(
        Collections.singleton(text.getBytes(StandardCharsets.UTF_8)).iterator());
  }
}
