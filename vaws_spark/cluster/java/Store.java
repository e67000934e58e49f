package vaws;

import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.spark.*;
import org.apache.spark.shuffle.*;
import org.apache.spark.shuffle.sort.*;
import scala.collection.JavaConverters;

/**
 * Runs on executors, as the body of each task. It sends the block frames that Python yields to
 * the stage's destination, and returns the rest to the driver. See worker/blocks.py for frames.
 */
class Store extends scala.runtime.AbstractFunction2 implements Serializable {
  static final long serialVersionUID = 1;
  static final int HEADER_BYTES = 6, FEW_BUCKETS = 16, SMALL_BYTES = 16 << 20;

  final ShuffleHandle shuffle;
  final Folder folder;

  Store(Object destination) {
    shuffle = destination instanceof Shuffle ? ((Shuffle) destination).dependency.shuffleHandle() : null;
    folder = destination instanceof Folder ? (Folder) destination : null;
  }

  public Object apply(Object taskContext, Object frames) {
    TaskContext context = (TaskContext) taskContext;
    Sorter blocks = new Sorter((scala.collection.Iterator) frames);
    boolean keep = context.getLocalProperty("vaws.flags").contains("k");
    Object mapOutput = null;
    try {
      if (keep && shuffle != null) mapOutput = writeShuffle(blocks, context);
      else if (keep && folder != null) writeFile(blocks, context);
      else while (blocks.hasNext()) blocks.forDriver.add(((scala.Tuple2) blocks.next())._2());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return new scala.Tuple2(blocks.forDriver.toArray(new byte[0][]), mapOutput);
  }

  Object writeShuffle(Sorter blocks, TaskContext context) throws IOException {
    ShuffleHandle handle = shuffle;
    if (shuffle instanceof BypassMergeSortShuffleHandle) {
      // That writer opens a file for each bucket, which is most of what a small task would cost.
      ShuffleDependency dependency = ((BypassMergeSortShuffleHandle) shuffle).dependency();
      if (dependency.partitioner().numPartitions() > FEW_BUCKETS
          && SortShuffleManager.canUseSerializedShuffle(dependency) && blocks.endsWithin(SMALL_BYTES)) {
        handle = new SerializedShuffleHandle(shuffle.shuffleId(), dependency);
      }
    }
    ShuffleWriter writer = SparkEnv.get().shuffleManager().getWriter(
        handle, context.taskAttemptId(), context, context.taskMetrics().shuffleWriteMetrics());
    boolean written = false;
    try {
      writer.write(JavaConverters.asScalaIterator(blocks));
      written = true;
      return writer.stop(true).get();
    } finally {
      if (!written) writer.stop(false);
    }
  }

  void writeFile(Sorter blocks, TaskContext context) throws IOException {
    OutputStream file = folder.create(context.taskAttemptId());
    try {
      while (blocks.hasNext()) {
        byte[] frame = (byte[]) ((scala.Tuple2) blocks.next())._2();
        file.write(frame, HEADER_BYTES, frame.length - HEADER_BYTES);
      }
    } finally {
      file.close();
    }
  }

  /** Yields (bucket, frame) for block frames, and sets the others aside. */
  static class Sorter implements Iterator {
    final List forDriver = new ArrayList();
    final scala.collection.Iterator frames;
    final Deque ahead = new ArrayDeque();

    Sorter(scala.collection.Iterator frames) { this.frames = frames; }

    /** Read ahead by about this many bytes, and return whether that was all. */
    boolean endsWithin(long bytes) {
      while (bytes > 0 && frames.hasNext()) {
        byte[] frame = (byte[]) frames.next();
        (frame[0] == 'B' ? (Collection) ahead : forDriver).add(frame);
        bytes -= frame.length;
      }
      return bytes > 0;
    }

    public boolean hasNext() {
      while (ahead.isEmpty() && frames.hasNext()) endsWithin(1);
      return !ahead.isEmpty();
    }

    public Object next() {
      byte[] frame = (byte[]) ahead.poll();
      return new scala.Tuple2(Integer.valueOf(ByteBuffer.wrap(frame).getInt(1)), frame);
    }
  }
}
