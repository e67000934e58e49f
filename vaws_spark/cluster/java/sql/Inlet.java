package vaws.sql;

import java.util.*;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.plans.physical.*;
import org.apache.spark.sql.execution.*;
import scala.collection.immutable.Seq;

/** A leaf of a fragment's plan, where the verified output of another fragment comes in. */
class Inlet extends PlanLater {
  static final long serialVersionUID = 1;

  final Seq output;
  final transient Fragment source;
  final transient int[] bounds;  // see Unsealed

  Inlet(Seq output, Fragment source, int[] bounds) {
    super(null);
    this.output = output;
    this.source = source;
    this.bounds = bounds;
  }

  public Seq output() { return output; }

  /** Exchanges have been planned already, so only the number of partitions matters. */
  public Partitioning outputPartitioning() {
    return new UnknownPartitioning(bounds == null ? 0 : bounds.length - 1);
  }

  public RDD doExecute() {
    return new Unsealed(source.query.session.sparkContext(), source.blocks, bounds, output.size());
  }

  public Broadcast doExecuteBroadcast() { return source.broadcast(); }

  public InternalRow[] executeCollect() { return (InternalRow[]) source.rows.toArray(new InternalRow[0]); }

  public InternalRow[] executeTake(int n) {
    return (InternalRow[]) Arrays.copyOf(executeCollect(), Math.min(n, source.rows.size()));
  }

  public SparkPlan doCanonicalize() { return new Inlet(output, source, bounds); }

  public String simpleString(int maxFields) { return "Input from step " + (source == null ? "" : "" + source.number); }

  public boolean equals(Object other) { return this == other; }

  public int hashCode() { return System.identityHashCode(this); }
}
