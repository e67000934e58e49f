package vaws;

import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.spark.*;
import org.apache.spark.shuffle.*;
import scala.collection.JavaConverters;

/**
 * Runs on executors, as the body of each task. It sends the block frames that Python yields to
 * the stage's destination, and returns the rest to the driver. See worker/blocks.py for frames.
 */
class Store extends scala.runtime.AbstractFunction2 implements Serializable {
  static final long serialVersionUID = 1;
  static final int HEADER_BYTES = 6;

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
    ShuffleWriter writer = SparkEnv.get().shuffleManager().getWriter(
        shuffle, context.taskAttemptId(), context, context.taskMetrics().shuffleWriteMetrics());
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
    byte[] block;

    Sorter(scala.collection.Iterator frames) { this.frames = frames; }

    public boolean hasNext() {
      while (block == null && frames.hasNext()) {
        byte[] frame = (byte[]) frames.next();
        if (frame[0] == 'B') block = frame;
        else forDriver.add(frame);
      }
      return block != null;
    }

    public Object next() {
      byte[] frame = block;
      block = null;
      return new scala.Tuple2(Integer.valueOf(ByteBuffer.wrap(frame).getInt(1)), frame);
    }
  }
}
