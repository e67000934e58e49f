package vaws;

import java.util.*;
import org.apache.spark.*;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.rdd.*;
import org.apache.spark.shuffle.ShuffleHandle;
import scala.collection.JavaConverters;

/**
 * Runs on executors. Yields the seal and the digests from the driver, then the fetched frames.
 * It has no parent, so Spark never recomputes what it reads.
 */
public class Blocks extends RDD {
  static final long serialVersionUID = 1;
  static final int DIGEST_BYTES = 32;

  final int size;
  final boolean narrow;
  final Partitioner layout;
  volatile ShuffleHandle handle;
  volatile byte[] seal, digests;

  Blocks(SparkContext sc, ShuffleHandle handle, int size, boolean narrow, Partitioner layout) {
    super(sc, PythonUtils.toSeq(new ArrayList()), Shuffle.BYTES);
    this.handle = handle;
    this.size = size;
    this.narrow = narrow;
    this.layout = layout;
  }

  /** Jobs submitted from now on expect these blocks. */
  public void expect(byte[] seal, byte[] digests) {
    this.seal = seal;
    this.digests = digests;
  }

  public scala.Option partitioner() { return scala.Option.apply(layout); }

  public Partition[] getPartitions() { return numbered(size); }

  public static Partition[] numbered(int size) {
    Partition[] partitions = new Partition[size];
    for (int i = 0; i < size; i++) partitions[i] = new ShuffledRDDPartition(i);
    return partitions;
  }

  public scala.collection.Iterator compute(Partition partition, TaskContext context) {
    int i = partition.index();
    int bucket = narrow ? 0 : i;
    Frames frames = (Frames) fetch(i, bucket, bucket + 1, context);
    frames.head.add(seal);
    frames.head.add(roots(i));
    return JavaConverters.asScalaIterator(frames);
  }

  /** The roots of the mappers that partition i reads. */
  public byte[] roots(int i) {
    return narrow ? Arrays.copyOfRange(digests, i * DIGEST_BYTES, (i + 1) * DIGEST_BYTES) : digests;
  }

  /** The unchecked frames of these buckets, from the mappers that partition i reads. */
  public Iterator fetch(int i, int firstBucket, int endBucket, TaskContext context) {
    Frames frames = new Frames();
    frames.shuffleId = handle.shuffleId();
    frames.fetched = SparkEnv.get().shuffleManager().getReader(
        handle, narrow ? i : 0, narrow ? i + 1 : Integer.MAX_VALUE, firstBucket, endBucket,
        context, context.taskMetrics().createTempShuffleReadMetrics()).read();
    return frames;
  }

  public String complaint(Collection mappers) { return complaint(handle.shuffleId(), mappers); }

  /** In the words of BadBlocks in worker/blocks.py. There are no mappers if it is not known which. */
  static String complaint(int shuffleId, Collection mappers) {
    return "bad blocks in shuffle " + shuffleId + " from mappers " + mappers;
  }

  static class Frames implements Iterator {
    final Deque head = new ArrayDeque();
    scala.collection.Iterator fetched;
    int shuffleId;

    public boolean hasNext() {
      try {
        return !head.isEmpty() || fetched.hasNext();
      } catch (Exception e) {
        // A damaged file fails here, before it can be checked.
        throw new IllegalStateException(complaint(shuffleId, new ArrayList()), e);
      }
    }

    public Object next() {
      return head.isEmpty() ? ((scala.Product2) fetched.next())._2() : head.poll();
    }
  }
}
