package vaws.sql;

import java.nio.ByteBuffer;
import java.security.*;
import java.util.*;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.Platform;

/**
 * Packs one mapper's rows into blocks and seals them, in the frames of worker/blocks.py.
 * A block is a run of UnsafeRows, each after its length.
 */
class Sealer {
  static final int HEADER_BYTES = 6, DIGEST_BYTES = 32;
  static final int BUFFERED_BYTES = 16 << 20, SMALLEST_BLOCK = 8 << 10, LARGEST_BLOCK = 1 << 20;

  final MessageDigest sha = sha256();
  final int mapper, blockBytes;
  final Queue frames;  // null for a witness, which ships only the root
  final byte[][] buffers;
  final int[] used;
  final long[] sizes;
  final java.io.ByteArrayOutputStream[] digests;
  long rows;
  StructType shownAs;  // set if the driver is to compare the floats
  final Queue shown = new ArrayDeque();

  Sealer(int mapper, int buckets, Queue frames) {
    this.mapper = mapper;
    this.frames = frames;
    blockBytes = Math.max(SMALLEST_BLOCK, Math.min(LARGEST_BLOCK, BUFFERED_BYTES / buckets));
    buffers = new byte[buckets][];
    used = new int[buckets];
    sizes = new long[buckets];
    digests = new java.io.ByteArrayOutputStream[buckets];
    for (int i = 0; i < buckets; i++) {
      buffers[i] = new byte[0];
      digests[i] = new java.io.ByteArrayOutputStream();
    }
  }

  static MessageDigest sha256() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException(e);
    }
  }

  static byte[] hash(MessageDigest sha, int level, byte[] left, byte[] right) {
    sha.update((byte) level);
    sha.update(left);
    return sha.digest(right);
  }

  static String hex(byte[] bytes) { return org.apache.commons.codec.binary.Hex.encodeHexString(bytes); }

  void add(int bucket, UnsafeRow row) {
    int start = used[bucket], end = start + 4 + row.getSizeInBytes();
    if (end > buffers[bucket].length) {
      buffers[bucket] = Arrays.copyOf(buffers[bucket], Math.max(end, 2 * start));
    }
    Platform.putInt(buffers[bucket], Platform.BYTE_ARRAY_OFFSET + start, row.getSizeInBytes());
    row.writeToMemory(buffers[bucket], Platform.BYTE_ARRAY_OFFSET + start + 4);
    used[bucket] = end;
    rows++;
    if (end >= blockBytes) flush(bucket);
  }

  void flush(int bucket) {
    int length = used[bucket];
    if (length == 0) return;
    sha.update(buffers[bucket], 0, length);
    digests[bucket].write(sha.digest(), 0, DIGEST_BYTES);
    if (frames != null || shownAs != null) {
      byte[] frame = frame(bucket, 'D', length).put(buffers[bucket], 0, length).array();
      if (frames != null) frames.add(frame);
      if (shownAs != null) shown.add(Floats.shown(shownAs, frame));
    }
    if (length > 2 * blockBytes) buffers[bucket] = new byte[0];  // it grew for one large row
    sizes[bucket] += length;
    used[bucket] = 0;
  }

  /** Add the last blocks and the receipts, and return the root. */
  byte[] finish() {
    List levels = new ArrayList();
    byte[][] level = new byte[buffers.length][];
    for (int bucket = 0; bucket < level.length; bucket++) {
      flush(bucket);
      level[bucket] = hash(sha, 0, digests[bucket].toByteArray(), new byte[0]);
    }
    while (level.length > 1) {
      byte[][] below = (byte[][]) Arrays.copyOf(level, level.length + level.length % 2);
      if (below.length > level.length) below[level.length] = new byte[DIGEST_BYTES];
      levels.add(below);
      level = new byte[below.length / 2][];
      for (int i = 0; i < level.length; i++) level[i] = hash(sha, 1, below[2 * i], below[2 * i + 1]);
    }
    for (int bucket = 0; frames != null && bucket < buffers.length; bucket++) {
      byte[] listed = digests[bucket].toByteArray();
      ByteBuffer receipt = frame(bucket, 'R', 8 + listed.length + levels.size() * DIGEST_BYTES);
      receipt.putInt(mapper).putInt(listed.length / DIGEST_BYTES).put(listed);
      for (int height = 0; height < levels.size(); height++) {
        receipt.put(((byte[][]) levels.get(height))[(bucket >> height) ^ 1]);
      }
      frames.add(receipt.array());
    }
    return level[0];
  }

  /** Finish, and return the JSON report. A bucket's size is one byte: its logarithm to base 1.1. */
  String report(boolean exact, long page, String sketch) {
    byte[] root = finish(), rough = new byte[sizes.length];
    for (int i = 0; i < rough.length; i++) {
      rough[i] = org.apache.spark.scheduler.MapStatus$.MODULE$.compressSize(sizes[i]);
    }
    return "{\"root\":\"" + hex(root) + "\",\"records\":" + rows + ",\"sizes\":\"" + hex(rough)
        + "\",\"exact\":" + exact + ",\"classes\":[],\"page\":" + page + ",\"sketch\":" + sketch + "}";
  }

  static ByteBuffer frame(int bucket, char kind, int length) {
    return ByteBuffer.allocate(HEADER_BYTES + length).put((byte) 'B').putInt(bucket).put((byte) kind);
  }
}
