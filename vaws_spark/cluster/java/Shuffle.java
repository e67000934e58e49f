package vaws;

import java.util.*;
import org.apache.spark.*;
import org.apache.spark.rdd.*;
import org.apache.spark.scheduler.MapStatus;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** A Spark shuffle that no stage owns: readers see only the outputs that Python publishes. */
public class Shuffle {
  static final ClassTag BYTES = ClassTag$.MODULE$.apply(byte[].class);

  final SparkContext sc;
  final ShuffleDependency dependency;
  final MapOutputTrackerMaster tracker;
  final Map offered = new java.util.concurrent.ConcurrentHashMap();
  final int mappers;

  Shuffle(SparkContext sc, int mappers, int buckets) {
    this.sc = sc;
    this.mappers = mappers;
    ShuffledRDD template = new ShuffledRDD(
        sc.emptyRDD(BYTES), new HashPartitioner(buckets), ClassTag$.MODULE$.Int(), BYTES, BYTES);
    dependency = (ShuffleDependency) Scheduler.each(template.dependencies()).next();
    tracker = (MapOutputTrackerMaster) sc.env().mapOutputTracker();
    tracker.registerShuffle(id(), mappers, buckets);
  }

  public int id() { return dependency.shuffleId(); }

  /** Partition i reads bucket i of every mapper or, if narrow, all of mapper i. */
  public Blocks reader(boolean narrow, Partitioner partitioner) {
    int size = narrow ? mappers : dependency.partitioner().numPartitions();
    return new Blocks(sc, dependency.shuffleHandle(), size, narrow, partitioner);
  }

  void offer(long task, MapStatus output) { offered.put(Long.valueOf(task), output); }

  /** Show readers the output of these tasks ("mapper task;..."), and forget all others offered. */
  public void publish(String choices) {
    for (StringTokenizer words = new StringTokenizer(choices, " ;"); words.hasMoreTokens();) {
      int mapper = Integer.parseInt(words.nextToken());
      tracker.registerMapOutput(id(), mapper, (MapStatus) offered.get(Long.valueOf(words.nextToken())));
    }
    offered.clear();
    tracker.incrementEpoch();  // or executors would go on using the locations they cached
  }

  /** How many published outputs are left. Spark drops those of an executor that it loses. */
  public int available() { return tracker.getNumAvailableOutputs(id()); }

  public String missing() {
    return ((scala.collection.Iterable) tracker.findMissingPartitions(id()).get()).mkString(" ");
  }

  /** Delete the files. The shuffle can be written again. */
  public void clear(boolean blocking) {
    sc.shuffleDriverComponents().removeShuffle(id(), blocking);
    tracker.unregisterAllMapAndMergeOutput(id());
  }
}
