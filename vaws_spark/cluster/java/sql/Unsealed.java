package vaws.sql;

import java.io.*;
import java.util.*;
import org.apache.spark.*;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.util.TaskCompletionListener;
import scala.reflect.ClassTag;
import scala.reflect.ClassTag$;
import vaws.Blocks;

/** Runs on executors. The rows of a sealed stage: bucket by bucket, and then in mapper order. */
class Unsealed extends RDD {
  static final long serialVersionUID = 1;
  static final ClassTag ROWS = ClassTag$.MODULE$.apply(InternalRow.class);
  static final long MEMORY_BYTES = 32 << 20;

  final Blocks blocks;  // null in the stand-in for rows that only a verified query may read
  final int[] bounds;  // partition i reads the buckets from bounds[i]; if null, it reads mapper i
  final int fields;

  Unsealed(SparkContext sc, Blocks blocks, int[] bounds, int fields) {
    super(sc, Scala.seqOf(), ROWS);
    this.blocks = blocks;
    this.bounds = bounds;
    this.fields = fields;
  }

  public Partition[] getPartitions() {
    if (blocks == null) {
      throw new IllegalStateException("A plain query cannot read a verified DataFrame. Use vaws.verify.");
    }
    return Blocks.numbered(bounds == null ? blocks.getNumPartitions() : bounds.length - 1);
  }

  public scala.collection.Iterator compute(Partition partition, TaskContext context) {
    int i = partition.index();
    int first = bounds == null ? 0 : bounds[i], end = bounds == null ? 1 : bounds[i + 1];
    final Delivery delivery = new Delivery(blocks.roots(i), bounds == null ? i : 0, MEMORY_BYTES);
    context.addTaskCompletionListener(new TaskCompletionListener() {
      public void onTaskCompletion(TaskContext ended) {
        org.apache.hadoop.io.IOUtils.closeStream(delivery);
      }
    });
    try {
      Iterator frames = delivery.mappers == 0 ? Collections.emptyIterator() : blocks.fetch(i, first, end, context);
      while (frames.hasNext()) delivery.add((byte[]) frames.next());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    Set missing = delivery.check(first, end);
    if (!missing.isEmpty()) throw new IllegalStateException(blocks.complaint(missing));
    return new InterruptibleIterator(context, Scala.iterator(delivery.rows(fields, false)));
  }
}
