package vaws.sql;

import java.io.IOException;
import java.util.*;
import org.apache.spark.SparkContext;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.apache.spark.sql.catalyst.plans.logical.*;
import org.apache.spark.sql.classic.Dataset;
import org.apache.spark.sql.classic.Dataset$;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.classic.SparkSession$;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.internal.SQLConf;

/** One plan for all replicas, made in a copy of the user's session and cut into fragments. */
public class Query {
  final SparkSession session;
  final Map settings;
  final boolean adaptive;
  final LogicalPlan analyzed;
  final Sources sources;
  final Map byBoundary = new HashMap();
  final List fragments = new ArrayList();

  Query(Dataset frame, String overrides) {
    SparkSession own = (SparkSession) frame.sparkSession();
    session = own.cloneSession();
    SQLConf conf = session.sessionState().conf();
    adaptive = conf.adaptiveExecutionEnabled() && conf.coalesceShufflePartitionsEnabled();
    for (String line : overrides.split("\n")) conf.setConfString(line.split("=", 2)[0], line.split("=", 2)[1]);
    settings = new HashMap();
    for (Object each : Scala.list(conf.getAllConfs())) {
      scala.Tuple2 setting = (scala.Tuple2) each;
      if (((String) setting._1()).startsWith("spark")) settings.put(setting._1(), setting._2());
    }
    settings.put(SortShuffleManager.FETCH_SHUFFLE_BLOCKS_IN_BATCH_ENABLED_KEY(), String.valueOf(conf.fetchShuffleBlocksInBatch()));
    analyzed = frame.queryExecution().analyzed();
    sources = new Sources(session, own.sessionState().conf().parallelPartitionDiscoveryThreshold());
    // Delta may run jobs here to find its latest version. What they say is checked by the replay.
    scala.Option outer = SparkSession$.MODULE$.getActiveSession();
    SparkSession$.MODULE$.setActiveSession(session);
    try {
      sources.node(analyzed);
    } finally {
      SparkSession$.MODULE$.setActiveSession((SparkSession) (outer.isEmpty() ? null : outer.get()));
    }
  }

  /** Until `leave`, this thread plans in our session, and any plain job that it starts fails. */
  Object enter() {
    SparkContext sc = session.sparkContext();
    scala.Option outer = SparkSession$.MODULE$.getActiveSession();
    SparkSession$.MODULE$.setActiveSession(session);
    sc.setLocalProperty(vaws.Scheduler.FORBIDDEN_KEY, "true");
    return outer.isEmpty() ? null : outer.get();
  }

  void leave(Object outer) {
    session.sparkContext().setLocalProperty(vaws.Scheduler.FORBIDDEN_KEY, null);
    SparkSession$.MODULE$.setActiveSession((SparkSession) outer);
  }

  /** The fields of `Sizing` in queries/sizing.py, from the user's settings for adaptive execution. */
  Map sizing() {
    SQLConf conf = session.sessionState().conf();
    Map fields = new HashMap();
    fields.put("adaptive", Boolean.valueOf(adaptive));
    fields.put("advisory_bytes", conf.getConf(SQLConf.ADVISORY_PARTITION_SIZE_IN_BYTES()));
    fields.put("least_bytes", conf.getConf(SQLConf.COALESCE_PARTITIONS_MIN_PARTITION_SIZE()));
    fields.put("parallelism", Integer.valueOf(session.sparkContext().defaultParallelism()));
    return fields;
  }

  public String sources() throws IOException {
    return json(Arrays.asList(new Object[] {sources.indexes, sources.heldBytes.keySet(), Integer.valueOf(sources.deltas.size()), sizing()}));
  }

  public void setHeldBytes(String name, long bytes) { sources.heldBytes.put(name, Long.valueOf(bytes)); }

  public DeltaFiles delta(int number) { return (DeltaFiles) sources.deltas.values().toArray()[number]; }

  /** Describe the fragments, inputs first. Spark's cache is passed over: one executor filled it. */
  public String cut(String kind) throws IOException {
    Object outside = enter();
    try {
      sources.replacing = true;
      sources.replacements.clear();
      byBoundary.clear();
      fragments.clear();
      SparkPlanner planner = session.sessionState().planner();
      LogicalPlan pinned = (LogicalPlan) sources.node(analyzed);
      LogicalPlan optimized = (LogicalPlan) session.sessionState().optimizer().execute(pinned.clone());
      LogicalPlan spelt = (LogicalPlan) new LoopJoins(planner).node(optimized);
      add(new Fragment(this, QueryExecution.prepareExecutedPlan(session, spelt), kind));
      List described = new ArrayList();
      for (Object fragment : fragments) described.add(((Fragment) fragment).describe());
      return json(described);
    } finally {
      leave(outside);
    }
  }

  public Fragment numbered(int number) { return (Fragment) fragments.get(number - 1); }

  /** Boundaries with the same result share a fragment. */
  Fragment fragment(SparkPlan boundary) {
    Object key = boundary.canonicalized();
    if (!byBoundary.containsKey(key)) byBoundary.put(key, add(new Fragment(this, boundary, null)));
    return (Fragment) byBoundary.get(key);
  }

  Fragment add(Fragment fragment) {
    fragments.add(fragment);
    fragment.number = fragments.size();
    return fragment;
  }

  /** The columns are the analyzer's, since the optimizer may change their case and nullability. */
  Object local(List rows) {
    LogicalPlan relation = (LogicalPlan) Scala.make(LocalRelation.class, analyzed.output(), Scala.seq(rows));
    relation.setAnalyzed();  // or each of the analyzer's rules would go through all the rows
    return Dataset$.MODULE$.ofRows(session, relation);
  }

  String redact(String text) {
    return org.apache.spark.util.Utils.redact(session.sessionState().conf().stringRedactionPattern(), text);
  }

  static String json(Object value) throws IOException {
    return new com.fasterxml.jackson.databind.ObjectMapper().writeValueAsString(value);
  }
}
