package vaws;

import java.io.*;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.mapred.FileAlreadyExistsException;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.spark.*;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.rdd.*;
import org.apache.spark.util.Utils;
import scala.collection.JavaConverters;

/** A new directory of text files, each of which one task writes. */
public class Folder extends Staging {
  static final long serialVersionUID = 1;

  final transient SparkContext sc;
  final String codecName;

  Folder(SparkContext sc, String path, String codecName) throws IOException {
    super(sc.hadoopConfiguration(), path);
    this.sc = sc;
    this.codecName = codecName;
    requireAbsent();
    codec();  // an unknown codec should fail before any work is done
  }

  CompressionCodec codec() {
    if (codecName == null) return null;
    return (CompressionCodec) ReflectionUtils.newInstance(
        Utils.classForName(codecName, true, false), conf.value());
  }

  void requireAbsent() throws IOException {
    if (files().exists(new Path(target))) {
      throw new FileAlreadyExistsException("Output directory " + target + " already exists");
    }
  }

  Path staged(long task) { return new Path(staging, "task-" + task); }

  OutputStream create(long task) throws IOException {
    OutputStream file = files().create(staged(task), false);
    return codecName == null ? file : codec().createOutputStream(file);
  }

  public static long[] numbers(String text) {
    StringTokenizer words = new StringTokenizer(text);
    long[] numbers = new long[words.countTokens()];
    for (int i = 0; i < numbers.length; i++) numbers[i] = Long.parseLong(words.nextToken());
    return numbers;
  }

  /** Partition i holds the content of the i-th task's file, in pieces. */
  public RDD readBack(String tasks) { return new Contents(sc, this, numbers(tasks)); }

  /** Make the i-th task's file part i, and move the whole into place. */
  public void publish(String tasks) throws IOException {
    Path ready = new Path(staging, "ready");
    files().mkdirs(ready);
    String extension = codecName == null ? "" : codec().getDefaultExtension();
    int part = 0;
    for (long task : numbers(tasks)) {
      String name = String.format(Locale.ROOT, "part-%05d", new Object[] {Integer.valueOf(part++)});
      rename(staged(task), new Path(ready, name + extension));
    }
    requireAbsent();
    rename(ready, new Path(target));
    files().create(new Path(target, "_SUCCESS")).close();  // last, since an object store renames file by file
  }

  static class Contents extends RDD {
    static final long serialVersionUID = 1;

    final Folder folder;
    final long[] tasks;

    Contents(SparkContext sc, Folder folder, long[] tasks) {
      super(sc, PythonUtils.toSeq(new ArrayList()), Shuffle.BYTES);
      this.folder = folder;
      this.tasks = tasks;
    }

    public Partition[] getPartitions() { return Blocks.numbered(tasks.length); }

    public scala.collection.Iterator compute(Partition partition, TaskContext context) {
      return JavaConverters.asScalaIterator(new Pieces(folder, tasks[partition.index()]));
    }
  }

  /** Ends with an empty piece if the whole file could be read. */
  static class Pieces implements Iterator {
    final Folder folder;
    final long task;
    InputStream file;
    byte[] piece;
    boolean ended;

    Pieces(Folder folder, long task) {
      this.folder = folder;
      this.task = task;
    }

    public boolean hasNext() {
      if (piece != null || ended) return piece != null;
      try {
        if (file == null) {
          file = folder.files().open(folder.staged(task));
          if (folder.codecName != null) file = folder.codec().createInputStream(file);
        }
        byte[] buffer = new byte[1 << 16];
        piece = Arrays.copyOf(buffer, Math.max(0, file.read(buffer)));
        ended = piece.length == 0;
      } catch (IOException e) {
        ended = true;  // the writer's fault, which must not look like the reader's
      }
      if (ended) org.apache.hadoop.io.IOUtils.closeStream(file);
      return piece != null;
    }

    public Object next() {
      byte[] next = piece;
      piece = null;
      return next;
    }
  }
}
