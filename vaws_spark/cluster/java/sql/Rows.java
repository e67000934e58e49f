package vaws.sql;

import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.spark.*;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.StructType;

/**
 * Runs on executors, as the body of a SQL stage. It is to rows what worker/task.py is to records:
 * it yields the block frames, and then a JSON report.
 */
public class Rows extends RDD implements vaws.Equipped {
  static final long serialVersionUID = 1;

  final RDD parent;  // of rows, or of pairs of a bucket and a row
  final StructType schema;
  final int buckets;
  final List pythonFunctions;
  final transient Map settings;
  Filing filing;
  boolean exact = true;
  RDD decisions;
  Partition decisionsPartition;

  Rows(RDD parent, StructType schema, int buckets, List pythonFunctions, Map settings) {
    super(parent, scala.reflect.ClassTag$.MODULE$.apply(byte[].class));
    this.parent = parent;
    this.schema = schema;
    this.buckets = buckets;
    this.pythonFunctions = pythonFunctions;
    this.settings = settings;
  }

  public Map localProperties() { return settings; }

  public List pythonFunctions() { return pythonFunctions; }

  /** Write the rows to files, and output a row that describes each file. */
  public void fileWith(Filing filing) { this.filing = filing; }

  /** Each task first runs this one partition, which says how it is to misbehave. */
  public void obey(RDD decisions) {
    this.decisions = decisions;
    decisionsPartition = decisions.partitions()[0];
  }

  public Partition[] getPartitions() { return parent.partitions(); }

  public scala.collection.Iterator compute(Partition partition, TaskContext context) {
    return Scala.iterator(new Frames(this, partition, context));
  }

  static class Frames implements Iterator {
    final Deque ready = new ArrayDeque();
    final TaskContext context;
    final scala.collection.Iterator input;
    final Sealer sealer;
    final Saboteur saboteur;
    final Canonical canonical;
    final Sketch sketch;
    final Filing.Writer writer;
    boolean exact, ended, tampered;
    long seen;

    Frames(Rows stage, Partition partition, TaskContext context) {
      String flags = context.getLocalProperty("vaws.flags");
      boolean keep = flags.contains("k");
      this.context = context;
      exact = stage.exact && flags.contains("c");
      saboteur = stage.decisions == null ? null
          : new Saboteur(stage.schema, stage.decisions.iterator(stage.decisionsPartition, context));
      // A file's digest is of canonical rows in any case.
      canonical = flags.contains("c") && stage.filing == null ? new Canonical(stage.schema, 0) : null;
      sketch = flags.contains("e") ? new Sketch(stage.schema) : null;
      sealer = new Sealer(partition.index(), stage.buckets, keep ? ready : null);
      if (flags.contains("f") && Floats.areIn(stage.schema)) sealer.shownAs = stage.schema;
      writer = stage.filing == null ? null : stage.filing.writer(context, keep, sealer, saboteur);
      input = stage.parent.iterator(partition, context);
    }

    public boolean hasNext() {
      while (ready.isEmpty() && !ended) {
        if (input.hasNext()) take(input.next());
        else finish();
      }
      if (saboteur != null && writer == null && !tampered && !ready.isEmpty() && ((byte[]) ready.peek())[0] == 'B') {
        tampered = true;
        for (Object frame : saboteur.onFirst(ready.poll())) ready.addFirst(frame);
        return hasNext();
      }
      return !ready.isEmpty();
    }

    public Object next() { return hasNext() ? ready.poll() : null; }

    void take(Object item) {
      int bucket = 0;
      if (!(item instanceof UnsafeRow)) {
        bucket = ((Integer) ((scala.Product2) item)._1()).intValue();
        item = ((scala.Product2) item)._2();
      }
      if (saboteur == null) add(bucket, (UnsafeRow) item);
      else for (Object row : saboteur.onRow((UnsafeRow) item, seen++)) add(bucket, (UnsafeRow) row);
    }

    void add(int bucket, UnsafeRow row) {
      if (canonical != null) {
        UnsafeRow plain = row;
        row = canonical.of(plain);
        exact &= !canonical.sawNaN && row.equals(plain);
      }
      if (sketch != null) sketch.add(row);
      if (writer == null) sealer.add(bucket, row);
      else writer.add(row);
    }

    void finish() {
      ended = true;
      if (writer != null) ready.add(("P" + writer.finish()).getBytes(StandardCharsets.UTF_8));
      // What sorts and hash tables yield depends on these, and otherwise on the rows alone.
      boolean spilled = context.taskMetrics().memoryBytesSpilled() > 0;
      long page = spilled ? 0 : context.taskMemoryManager().pageSizeBytes();
      String report = "R" + sealer.report(exact, page, sketch == null ? null : sketch.json());
      ready.addAll(sealer.shown);
      ready.add(report.getBytes(StandardCharsets.UTF_8));
    }
  }
}
