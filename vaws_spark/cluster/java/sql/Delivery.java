package vaws.sql;

import java.io.*;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.util.*;
import org.apache.spark.SparkEnv;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.unsafe.Platform;

/** The frames that one reader was sent. It gives up no row until all of them have been checked. */
class Delivery implements Closeable {
  static final int HEADER_BYTES = Sealer.HEADER_BYTES, DIGEST_BYTES = Sealer.DIGEST_BYTES;

  final MessageDigest sha = Sealer.sha256();
  final Map held = new HashMap();  // by digest: a frame, or its offset and length in the file
  final Map receipts = new HashMap();  // by bucket and mapper: the digests, joined
  final List blocks = new ArrayList();
  final byte[] roots;
  final int firstMapper, mappers;
  long memory;
  File path;
  RandomAccessFile file;

  /** `roots` are those of consecutive mappers. Blocks beyond `memory` bytes wait on disk. */
  Delivery(byte[] roots, int firstMapper, long memory) {
    this.roots = roots;
    this.firstMapper = firstMapper;
    this.mappers = roots.length / DIGEST_BYTES;
    this.memory = memory;
  }

  void add(byte[] frame) throws IOException {
    if (frame.length < HEADER_BYTES) return;
    if (frame[HEADER_BYTES - 1] == 'D') {
      sha.update(frame, HEADER_BYTES, frame.length - HEADER_BYTES);
      ByteBuffer digest = ByteBuffer.wrap(sha.digest());
      if (!held.containsKey(digest)) held.put(digest, hold(frame));
    } else if (frame.length >= HEADER_BYTES + 8) {
      addReceipt(ByteBuffer.wrap(frame));
    }
  }

  void addReceipt(ByteBuffer receipt) {
    int bucket = receipt.getInt(1), mapper = receipt.getInt(HEADER_BYTES) - firstMapper;
    int count = receipt.getInt(HEADER_BYTES + 4);
    receipt.position(HEADER_BYTES + 8);
    if (mapper < 0 || mapper >= mappers || count < 0 || count > receipt.remaining() / DIGEST_BYTES) return;
    byte[] listed = new byte[count * DIGEST_BYTES], sibling = new byte[DIGEST_BYTES];
    receipt.get(listed);
    byte[] node = Sealer.hash(sha, 0, listed, new byte[0]);
    for (int path = bucket; receipt.remaining() >= DIGEST_BYTES; path >>= 1) {
      receipt.get(sibling);
      node = (path & 1) == 1 ? Sealer.hash(sha, 1, sibling, node) : Sealer.hash(sha, 1, node, sibling);
    }
    if (ByteBuffer.wrap(node).equals(ByteBuffer.wrap(roots, mapper * DIGEST_BYTES, DIGEST_BYTES))) {
      receipts.put(Long.valueOf((long) bucket * mappers + mapper), listed);
    }
  }

  /** Put the blocks of these buckets in order, and return the mappers that are incomplete. */
  Set check(int firstBucket, int endBucket) {
    Set missing = new TreeSet();
    for (long key = (long) firstBucket * mappers; key < (long) endBucket * mappers; key++) {
      byte[] listed = (byte[]) receipts.get(Long.valueOf(key));
      boolean complete = listed != null;
      for (int i = 0; complete && i < listed.length; i += DIGEST_BYTES) {
        Object block = held.get(ByteBuffer.wrap(listed, i, DIGEST_BYTES));
        complete = block != null;
        blocks.add(block);
      }
      if (!complete) missing.add(Long.valueOf(firstMapper + key % mappers));
    }
    held.clear();
    receipts.clear();
    return missing;
  }

  /** Each row is an object of its own if `distinct`, and otherwise valid until the next. */
  Iterator rows(final int fields, final boolean distinct) {
    return new Iterator() {
      final UnsafeRow reused = new UnsafeRow(fields);
      byte[] frame = new byte[0];
      int position, next;

      public boolean hasNext() { return position < frame.length || next < blocks.size(); }

      public Object next() {
        if (position == frame.length) {
          frame = load(blocks.get(next++));
          position = HEADER_BYTES;
        }
        int length = Platform.getInt(frame, Platform.BYTE_ARRAY_OFFSET + position);
        UnsafeRow row = distinct ? new UnsafeRow(fields) : reused;
        row.pointTo(frame, Platform.BYTE_ARRAY_OFFSET + position + 4, length);
        position += 4 + length;
        return row;
      }
    };
  }

  Object hold(byte[] frame) throws IOException {
    memory -= frame.length;
    if (memory >= 0) return frame;
    if (file == null) {
      path = (File) SparkEnv.get().blockManager().diskBlockManager().createTempLocalBlock()._2();
      file = new RandomAccessFile(path, "rw");
    }
    long[] extent = {file.getFilePointer(), frame.length};
    file.write(frame);
    return extent;
  }

  byte[] load(Object block) {
    if (block instanceof byte[]) return (byte[]) block;
    byte[] frame = new byte[(int) ((long[]) block)[1]];
    try {
      file.seek(((long[]) block)[0]);
      file.readFully(frame);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return frame;
  }

  public void close() throws IOException {
    if (file == null) return;
    file.close();
    path.delete();
  }
}
