package vaws.sql;

import java.util.*;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.catalyst.plans.physical.*;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.execution.exchange.*;
import org.apache.spark.sql.execution.joins.CartesianProductExec;
import org.apache.spark.sql.types.*;

/** The part of a physical plan between boundaries. Python supplies its inputs and runs its tasks. */
public class Fragment {
  final Query query;
  final List inputs = new ArrayList(), operators = new ArrayList(), pythonFunctions = new ArrayList();
  final String kind;
  final boolean isLast;
  final SparkPlan plan;  // with Inlets, and headed by its boundary unless it is the last
  int number, offset, limit = -1;
  vaws.Blocks blocks;
  List rows;
  Broadcast broadcast;

  /** `kind` is null for a boundary within the plan. */
  Fragment(Query query, SparkPlan top, String kind) {
    this.query = query;
    this.kind = kind == null ? kindOf(top) : kind;
    isLast = kind != null;
    Cutter cutter = new Cutter(this);
    if ("result".equals(kind) && top instanceof CollectLimitExec) {
      limit = ((CollectLimitExec) top).limit();
      offset = ((CollectLimitExec) top).offset();
      top = limited(Cutter.child(top), limit);
    }
    plan = (SparkPlan) (isLast ? cutter.node(top) : cutter.inside(top));
  }

  static String kindOf(SparkPlan boundary) {
    if (boundary instanceof RDDScanExec) return "held";
    if (boundary instanceof BroadcastExchangeExec) return "broadcast";
    if (boundary instanceof SubqueryExec) return "subquery";
    if (Cutter.gathers(boundary)) return "limit";
    return boundary.outputPartitioning() instanceof RangePartitioning ? "range" : "shuffle";
  }

  static SparkPlan limited(SparkPlan plan, int limit) {
    return limit < 0 ? plan : new LocalLimitExec(limit, plan);
  }

  /** The fields of `Fragment` in queries/jvm.py. */
  Map describe() {
    Map fields = new HashMap();
    List names = new ArrayList(), numbers = new ArrayList();
    boolean dependsOnMemory = false;
    for (Object operator : operators) {
      names.add(operator.getClass().getName());
      dependsOnMemory |= Steadier.dependsOnMemory(operator);
    }
    for (Object input : inputs) numbers.add(Integer.valueOf(((Fragment) input).number));
    List groups = new ArrayList();
    groups.add(group(plan, new ArrayList(), groups));
    boolean shuffles = kind.equals("shuffle") || kind.equals("range");
    Object origin = shuffles ? ((ShuffleExchangeExec) plan).shuffleOrigin() : null;
    fields.put("kind", kind);
    fields.put("held", kind.equals("held") ? ((RDDScanExec) plan).rdd().name() : "");
    fields.put("operators", names);
    fields.put("inputs", numbers);
    fields.put("groups", groups);
    fields.put("buckets", Integer.valueOf(shuffles ? plan.outputPartitioning().numPartitions() : 1));
    fields.put("resizable", Boolean.valueOf(origin != REPARTITION_BY_NUM$.MODULE$));
    fields.put("depends_on_memory", Boolean.valueOf(dependsOnMemory));
    fields.put("limit", Integer.valueOf(limit));
    return fields;
  }

  /**
   * Collects the leaves whose partitions line up: for each, the id of its Inlet and the number of
   * its source, or null for a scan.
   */
  static List group(SparkPlan node, List group, List groups) {
    if (node instanceof Inlet) {
      Fragment source = ((Inlet) node).source;
      if (!source.kind.equals("broadcast")) group.add(new int[] {node.id(), source.number});
    } else if (node.children().isEmpty()) {
      group.add(null);
    }
    boolean apart = node instanceof UnionExec || node instanceof CartesianProductExec;
    for (Object child : Scala.list(node.children())) {
      if (apart) groups.add(group((SparkPlan) child, new ArrayList(), groups));
      else group((SparkPlan) child, group, groups);
    }
    if (apart) group.add(null);
    return group;
  }

  public String text() { return query.redact(plan.treeString()); }

  public void supplyBlocks(vaws.Blocks blocks) { this.blocks = blocks; }

  /** Returns about how many bytes of the driver's heap the rows take. */
  public synchronized long supplyRows(Inbox inbox, String tasks) {
    rows = inbox.rows(tasks, plan.output().size(), offset, limit);
    broadcast = null;
    long bytes = 0;
    for (Object row : rows) bytes += 64 + ((UnsafeRow) row).getSizeInBytes();
    return bytes;
  }

  /** The supplied rows, as a DataFrame that needs no executor. */
  public Object local() { return query.local(rows); }

  synchronized Broadcast broadcast() {
    if (broadcast == null) {
      Object relation = ((BroadcastExchangeExec) plan).mode().transform(
          Scala.iterator(rows.iterator()), Scala.some(Long.valueOf(rows.size())));
      broadcast = query.session.sparkContext().broadcastInternal(
          relation, true, scala.reflect.ClassTag$.MODULE$.AnyRef());
    }
    return broadcast;
  }

  /** `bounds` has a line for each Inlet that reads buckets: its id, then its bounds. */
  public Bound bind(String bounds, boolean steady) {
    final Map boundsById = new HashMap();
    for (StringTokenizer lines = new StringTokenizer(bounds, "\n"); lines.hasMoreTokens();) {
      long[] numbers = vaws.Folder.numbers(lines.nextToken());
      int[] own = new int[numbers.length - 1];
      for (int i = 0; i < own.length; i++) own[i] = (int) numbers[i + 1];
      boundsById.put(Integer.valueOf((int) numbers[0]), own);
    }
    Rewrite binder = new Rewrite() {
      QueryPlan node(QueryPlan node) {
        if (!(node instanceof Inlet)) return inside(node);
        Inlet inlet = (Inlet) node;
        return new Inlet(inlet.output, inlet.source, (int[]) boundsById.get(Integer.valueOf(inlet.id())));
      }

      Expression expression(Expression unbound) {
        Expression bound = super.expression(unbound);
        if (bound instanceof ExecSubqueryExpression) ((ExecSubqueryExpression) bound).updateResult();
        return bound;
      }
    };
    Object outside = query.enter();
    try {
      return new Bound(this, (SparkPlan) binder.node(steady ? new Steadier().node(plan) : plan));
    } finally {
      query.leave(outside);
    }
  }
}
