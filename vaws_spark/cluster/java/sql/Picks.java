package vaws.sql;

import java.util.*;
import org.apache.spark.*;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.expressions.codegen.LazilyGeneratedOrdering;
import scala.collection.immutable.Seq;

/** Runs on executors. Steps on one partition's rows for which Spark has no operator of its own. */
abstract class Picks extends RDD {
  static final long serialVersionUID = 1;

  final RDD parent;

  Picks(RDD parent) {
    super(parent, Unsealed.ROWS);
    this.parent = parent;
  }

  abstract scala.collection.Iterator pick(int partition, scala.collection.Iterator rows);

  public Partition[] getPartitions() { return parent.partitions(); }

  public scala.collection.Iterator compute(Partition partition, TaskContext context) {
    return pick(partition.index(), parent.iterator(partition, context));
  }

  /** The first rows in some order or, with none, the last to arrive. */
  static class Extremes extends Picks {
    final int count;
    final LazilyGeneratedOrdering order;

    Extremes(RDD parent, int count, LazilyGeneratedOrdering order) {
      super(parent);
      this.count = count;
      this.order = order;
    }

    scala.collection.Iterator pick(int partition, scala.collection.Iterator rows) {
      Queue kept = order == null ? (Queue) new ArrayDeque() : new PriorityQueue(Collections.reverseOrder(order));
      while (count > 0 && rows.hasNext()) {
        InternalRow row = (InternalRow) rows.next();
        if (kept.size() == count) {
          if (order != null && order.compare(row, (InternalRow) kept.peek()) >= 0) continue;
          kept.poll();
        }
        kept.add(row.copy());
      }
      return Scala.iterator(kept.iterator());
    }
  }

  /** A seeded sample of the keys, each followed by the number of rows that it stands for. */
  static class Sample extends Picks {
    final int size;
    final Seq keys;  // bound expressions, the last of them a placeholder for the weight

    Sample(RDD parent, int size, Seq keys) {
      super(parent);
      this.size = size;
      this.keys = keys;
    }

    scala.collection.Iterator pick(int partition, scala.collection.Iterator rows) {
      UnsafeProjection key = (UnsafeProjection) UnsafeProjection$.MODULE$.create(keys);
      SplittableRandom dice = new SplittableRandom(partition);
      List sample = new ArrayList();
      long seen = 0;
      for (; rows.hasNext(); seen++) {
        InternalRow row = (InternalRow) rows.next();
        long slot = seen < size ? seen : dice.nextLong(seen + 1);
        if (seen < size) sample.add(null);
        if (slot < size) sample.set((int) slot, key.apply(row).copy());
      }
      for (Object row : sample) ((UnsafeRow) row).setDouble(keys.size() - 1, (double) seen / sample.size());
      return Scala.iterator(sample.iterator());
    }
  }

  /** Pairs each row with the number of the range that its key is in. */
  static class Ranges extends Picks {
    final Seq keys;
    final LazilyGeneratedOrdering order;
    final List bounds = new ArrayList();

    /** Splits the weighted sample evenly into at most `count` ranges. */
    Ranges(RDD parent, Seq keys, LazilyGeneratedOrdering order, List sample, int count) {
      super(parent);
      this.keys = keys;
      this.order = order;
      sample = new ArrayList(sample);
      Collections.sort(sample, order);
      double total = 0, passed = 0;
      for (Object row : sample) total += ((InternalRow) row).getDouble(keys.size() - 1);
      for (Object each : sample) {
        InternalRow row = (InternalRow) each;
        passed += row.getDouble(keys.size() - 1);
        int made = bounds.size();
        if (made + 1 == count || passed < total * (made + 1) / count) continue;
        if (made == 0 || order.compare(row, (InternalRow) bounds.get(made - 1)) > 0) bounds.add(row.copy());
      }
    }

    scala.collection.Iterator pick(int partition, scala.collection.Iterator rows) {
      final UnsafeProjection key = (UnsafeProjection) UnsafeProjection$.MODULE$.create(keys);
      return rows.map(new scala.runtime.AbstractFunction1() {
        public Object apply(Object row) {
          int found = Collections.binarySearch(bounds, key.apply((InternalRow) row), order);
          return new scala.Tuple2(Integer.valueOf(found < 0 ? -found - 1 : found), row);
        }
      });
    }
  }
}
