package vaws.sql;

import java.util.*;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.expressions.codegen.LazilyGeneratedOrdering;
import org.apache.spark.sql.catalyst.plans.physical.*;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.execution.exchange.*;
import org.apache.spark.sql.types.*;

/** A fragment whose inputs are known, as the RDDs that its tasks compute. */
public class Bound {
  final Fragment fragment;
  final SparkPlan top, body;
  final RDD rows;

  Bound(Fragment fragment, SparkPlan top) {
    this.fragment = fragment;
    this.top = top;
    boolean isResult = fragment.isLast;
    boolean endsInTail = isResult && top instanceof CollectTailExec;  // which Spark 3.5 runs as a job
    SparkPlan body = isResult && !endsInTail ? top : Cutter.child(top);
    if (!isResult && top instanceof CollectLimitExec) body = Fragment.limited(body, ((CollectLimitExec) top).limit());
    if (top instanceof SubqueryExec && ((SubqueryExec) top).maxNumRows().isDefined()) {
      body = Fragment.limited(body, ((Integer) ((SubqueryExec) top).maxNumRows().get()).intValue());
    }
    boolean isWritten = fragment.kind.equals("written");
    if (isWritten) body = new ProjectExec(body.output(), body);  // see Canonical.ofProjected
    body = (SparkPlan) new Hoister().node(body);
    this.body = (SparkPlan) new CollapseCodegenStages(new java.util.concurrent.atomic.AtomicInteger()).apply(body);
    RDD computed = this.body.execute();
    if (endsInTail) computed = new Picks.Extremes(computed, ((CollectTailExec) top).limit(), null);
    // Some task has to write the file that holds an empty table's schema.
    boolean needsTask = isWritten && computed.getNumPartitions() == 0;
    rows = needsTask ? computed.context().parallelize(Scala.seqOf(), 1, Unsealed.ROWS) : computed;
  }

  public int partitions() { return rows.getNumPartitions(); }

  /** The tasks of any fragment but one of ranges. */
  public Rows tasks() {
    Object outside = fragment.query.enter();
    try {
      if (fragment.kind.equals("limit")) return output(extremes(), body.schema(), 1);
      int buckets = fragment.kind.equals("shuffle") ? top.outputPartitioning().numPartitions() : 1;
      if (buckets == 1) return output(rows, body.schema(), 1);
      RDD placed = ((ShuffleExchangeExec) Cutter.withChild(top, body)).shuffleDependency().rdd();
      return output(placed, body.schema(), buckets);
    } finally {
      fragment.query.leave(outside);
    }
  }

  RDD extremes() {
    if (top instanceof CollectLimitExec) return rows;
    if (top instanceof CollectTailExec) return new Picks.Extremes(rows, ((CollectTailExec) top).limit(), null);
    TakeOrderedAndProjectExec best = (TakeOrderedAndProjectExec) top;
    return new Picks.Extremes(rows, best.limit(), new LazilyGeneratedOrdering(best.sortOrder(), body.output()));
  }

  public Rows sampling(int perPartition) {
    StructType schema = new StructType();
    for (Object key : keys()) schema = schema.add("key", ((Expression) key).dataType());
    return output(new Picks.Sample(rows, perPartition, Scala.seq(keys())), schema, 1);
  }

  /** The tasks that split the rows into ranges, given what `sampling` sent, if it was run. */
  public Rows ranges(Inbox inbox, String tasks) {
    List keys = keys(), order = new ArrayList();
    for (Object each : sortOrder()) {
      SortOrder key = (SortOrder) each;
      order.add(new SortOrder(new BoundReference(order.size(), key.dataType(), true),
          key.direction(), key.nullOrdering(), Scala.seqOf()));
    }
    List sample = inbox.rows(tasks, keys.size(), 0, -1);
    int count = top.outputPartitioning().numPartitions();
    RDD placed = new Picks.Ranges(rows, Scala.seq(keys), new LazilyGeneratedOrdering(Scala.seq(order)), sample, count);
    return output(placed, body.schema(), count);
  }

  List sortOrder() { return Scala.list(((RangePartitioning) top.outputPartitioning()).ordering()); }

  List keys() {
    List keys = new ArrayList();
    for (Object key : sortOrder()) {
      keys.add(BindReferences.bindReference(
          ((SortOrder) key).child(), org.apache.spark.sql.catalyst.expressions.package$.MODULE$.AttributeSeq(body.output()), false));
    }
    keys.add(new Literal(Double.valueOf(0), DataTypes.DoubleType));
    return keys;
  }

  Rows output(RDD source, StructType schema, int buckets) {
    return new Rows(source, schema, buckets, fragment.pythonFunctions, fragment.query.settings);
  }
}
