package vaws;

import java.util.*;
import org.apache.spark.*;
import org.apache.spark.rdd.*;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.storage.*;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;

/** A Spark shuffle that no stage owns: readers see only the outputs that Python publishes. */
public class Shuffle {
  static final ClassTag BYTES = ClassTag$.MODULE$.apply(byte[].class);

  final SparkContext sc;
  final MapOutputTrackerMaster tracker;
  final Map offered = new java.util.concurrent.ConcurrentHashMap();
  final Set holders = Collections.synchronizedSet(new HashSet());
  final int mappers, buckets;
  ShuffleDependency dependency;
  Blocks reader;

  Shuffle(SparkContext sc, int mappers, int buckets) {
    this.sc = sc;
    this.mappers = mappers;
    this.buckets = buckets;
    tracker = (MapOutputTrackerMaster) sc.env().mapOutputTracker();
    register();
  }

  void register() {
    ShuffledRDD template = new ShuffledRDD(
        sc.emptyRDD(BYTES), new HashPartitioner(buckets), ClassTag$.MODULE$.Int(), BYTES, BYTES);
    dependency = (ShuffleDependency) Scheduler.each(template.dependencies()).next();
    tracker.registerShuffle(id(), mappers, buckets);
  }

  public int id() { return dependency.shuffleId(); }

  /** Partition i reads bucket i of every mapper or, if narrow, all of mapper i. */
  public Blocks reader(boolean narrow, Partitioner layout) {
    reader = new Blocks(sc, dependency.shuffleHandle(), narrow ? mappers : buckets, narrow, layout);
    return reader;
  }

  void offer(long task, String executor, MapStatus output) {
    offered.put(Long.valueOf(task), new scala.Tuple2(executor, output));
  }

  /** Show readers the output of these tasks ("mapper task;..."), and forget all others offered. */
  public void publish(String choices) {
    ShuffleStatus status = (ShuffleStatus) tracker.shuffleStatuses().apply(Integer.valueOf(id()));
    boolean outlivesExecutor = sc.env().blockManager().externalShuffleServiceEnabled();
    for (StringTokenizer words = new StringTokenizer(choices, " ;"); words.hasMoreTokens();) {
      int mapper = Integer.parseInt(words.nextToken());
      scala.Tuple2 offer = (scala.Tuple2) offered.get(Long.valueOf(words.nextToken()));
      MapStatus output = (MapStatus) offer._2();
      status.addMapOutput(mapper, output);
      if (!outlivesExecutor && sc.executorAllocationManager().isDefined() && holders.add(output.location())) {
        announce(output.location(), StorageLevel.DISK_ONLY());
      }
      if (!outlivesExecutor
          && !((TaskSchedulerImpl) sc.taskScheduler()).isExecutorAlive((String) offer._1())) {
        status.removeMapOutput(mapper, output.location());
      }
    }
    offered.clear();
    // Both the driver and the executors cache the locations.
    status.invalidateSerializedMapOutputStatusCache();
    tracker.incrementEpoch();
  }

  /** Dynamic allocation knows only the shuffles of stages, but it keeps executors with a cached block. */
  void announce(Object holder, StorageLevel level) {
    BlockUpdatedInfo block = new BlockUpdatedInfo((BlockManagerId) holder, new RDDBlockId(reader.id(), 0), level, 0, 0);
    sc.listenerBus().post(new org.apache.spark.scheduler.SparkListenerBlockUpdated(block));
  }

  /** How many published outputs are left. Spark drops those of an executor that it loses. */
  public int available() { return tracker.getNumAvailableOutputs(id()); }

  public String missing() {
    return ((scala.collection.Iterable) tracker.findMissingPartitions(id()).get()).mkString(" ");
  }

  public void delete(boolean blocking) {
    sc.shuffleDriverComponents().removeShuffle(id(), blocking);
    for (Object holder : holders.toArray()) announce(holder, StorageLevel.NONE());
    holders.clear();
  }

  /** Delete the files and start afresh, under a new id, since deletion goes on in the background. */
  public void clear(boolean blocking) {
    delete(blocking);
    register();
    reader.handle = dependency.shuffleHandle();
  }
}
