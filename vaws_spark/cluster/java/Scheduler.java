package vaws;

import java.lang.reflect.Field;
import java.util.*;
import org.apache.spark.MapOutputTracker;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.*;
import org.apache.spark.scheduler.cluster.*;
import org.apache.spark.scheduler.local.LocalSchedulerBackend;

/** The driver's entry point. It hands our jobs to a Board and leaves all other jobs alone. */
public class Scheduler implements SchedulableBuilder {
  static final String BOARD_KEY = "vaws.board";
  public static final String FORBIDDEN_KEY = "vaws.forbidden";

  final SparkContext sc;
  final TaskSchedulerImpl spark;
  final SchedulableBuilder pools;
  final Map boards = new java.util.concurrent.ConcurrentHashMap();
  Map plainJobs;  // their names by id, while they are watched for

  public Scheduler(SparkContext sc) throws Exception {
    this.sc = sc;
    spark = (TaskSchedulerImpl) sc.taskScheduler();
    Field builder = field(TaskSchedulerImpl.class, "schedulableBuilder");
    synchronized (spark) {
      pools = (SchedulableBuilder) builder.get(spark);
      builder.set(spark, this);
    }
  }

  /** Scala prefixes the names of some private fields with their class. */
  static Field field(Class owner, String name) {
    for (Field field : owner.getDeclaredFields()) {
      if (field.getName().equals(name) || field.getName().endsWith("$$" + name)) {
        field.setAccessible(true);
        return field;
      }
    }
    throw new IllegalStateException(owner.getName() + " has no field " + name);
  }

  public static Object read(Class owner, String name, Object target) {
    try {
      return field(owner, name).get(target);
    } catch (IllegalAccessException e) {
      throw new IllegalStateException(e);
    }
  }

  public static Iterator each(Object collection) {
    return scala.collection.JavaConverters.asJavaIterator(
        ((scala.collection.Iterable) collection).toIterator());
  }

  public Pool rootPool() { return pools.rootPool(); }

  public void buildPools() { pools.buildPools(); }

  /** Spark calls this under its lock for each task set, before offering it any executor. */
  public void addTaskSetManager(Schedulable schedulable, Properties properties) {
    TaskSetManager manager = (TaskSetManager) schedulable;
    String key = properties == null ? null : properties.getProperty(BOARD_KEY);
    Board board = key == null ? null : (Board) boards.get(key);
    if (board != null && manager.tasks()[0] instanceof ResultTask) {
      manager = board.hold(manager.taskSet());
      scala.collection.mutable.HashMap stages = (scala.collection.mutable.HashMap)
          read(TaskSchedulerImpl.class, "taskSetsByStageIdAndAttempt", spark);
      ((scala.collection.mutable.HashMap) stages.apply(Integer.valueOf(manager.stageId())))
          .put(Integer.valueOf(manager.taskSet().stageAttemptId()), manager);
    }
    pools.addTaskSetManager(manager, properties);
    if (properties != null && properties.getProperty(FORBIDDEN_KEY) != null) {
      manager.abort("it would run unverified, outside the plan of a verified query", scala.Option.empty());
    } else if (key == null && plainJobs != null) {
      String name = ((Stage) spark.dagScheduler().stageIdToStage().apply(Integer.valueOf(manager.stageId()))).name();
      plainJobs.put(Integer.valueOf(manager.priority()), properties == null ? name : properties.getProperty("vaws.label", name));
    }
  }

  public void watchPlainJobs(boolean watch) {
    synchronized (spark) { plainJobs = watch ? new LinkedHashMap() : null; }
  }

  /** "id name" for each plain job that has started tasks since the last call, separated by "\0". */
  public String takePlainJobs() {
    StringJoiner out = new StringJoiner("\0");
    synchronized (spark) {
      if (plainJobs == null) return "";
      for (Object id : plainJobs.keySet()) out.add(id + " " + plainJobs.get(id));
      plainJobs.clear();
    }
    return out.toString();
  }

  /** "id host slots" for each executor that Spark would give a task, separated by ";". */
  public String executors() {
    if (spark.backend() instanceof LocalSchedulerBackend) {
      int cores = ((LocalSchedulerBackend) spark.backend()).totalCores();
      return "driver localhost " + slots(cores);
    }
    CoarseGrainedSchedulerBackend backend = (CoarseGrainedSchedulerBackend) spark.backend();
    Object registered = read(CoarseGrainedSchedulerBackend.class, "executorDataMap", backend);
    StringJoiner out = new StringJoiner(";");
    synchronized (spark) {
      synchronized (backend) {
        for (Iterator i = each(registered); i.hasNext();) {
          scala.Tuple2 entry = (scala.Tuple2) i.next();
          String id = (String) entry._1();
          ExecutorData data = (ExecutorData) entry._2();
          if (backend.isExecutorActive(id) && data.resourceProfileId() == 0) {
            boolean barred = exclusions().bars(id, data.executorHost());
            int slots = barred ? 0 : slots(data.totalCores());
            out.add(id + " " + data.executorHost() + " " + slots);
          }
        }
      }
    }
    return out.toString();
  }

  /** From Spark 4.3 on, a task can take part of a core. */
  int slots(int cores) {
    return new java.math.BigDecimal(cores).divideToIntegralValue(new java.math.BigDecimal("" + spark.CPUS_PER_TASK())).intValue();
  }

  public MapOutputTracker shuffles() { return sc.env().mapOutputTracker(); }

  public int maxTaskFailures() { return spark.maxTaskFailures(); }

  public Exclusions exclusions() { return new Exclusions(sc, spark); }

  public RDD probe(int tasks, long millis) { return new Probe(sc, tasks, millis); }

  public Lineage lineage(RDD rdd) { return new Lineage(rdd); }

  public Folder folder(String path, String codec) throws Exception {
    return new Folder(sc, path, codec);
  }

  public Staging staging(org.apache.hadoop.conf.Configuration conf, String path) throws Exception {
    return new Staging(conf, path);
  }

  public Shuffle shuffle(int mappers, int buckets) { return new Shuffle(sc, mappers, buckets); }

  /** The destination is a Shuffle, a Folder, a consumer of frames, or null for Python. */
  public Board open(RDD rdd, Object destination, String partitions, String title, String note, String context) {
    return new Board(this, rdd, destination, partitions, title, note, context);
  }
}
