package vaws;

import java.io.*;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.fs.FileSystem;
import org.apache.spark.util.SerializableConfiguration;

/** An output path, and a hidden directory where tasks write. Only the driver moves files across. */
public class Staging implements Serializable {
  static final long serialVersionUID = 1;

  final SerializableConfiguration conf;
  final String target, name = "_vaws-" + UUID.randomUUID();
  String staging;
  final transient Deque undo = new ArrayDeque();

  Staging(Configuration conf, String path) throws IOException {
    this.conf = new SerializableConfiguration(conf);
    Path qualified = new Path(path).getFileSystem(conf).makeQualified(new Path(path));
    target = qualified.toString();
    staging = new Path(qualified.isRoot() ? qualified : qualified.getParent(), name).toString();
  }

  FileSystem files() throws IOException { return LocalFiles.of(new Path(target), conf.value()); }

  public Configuration hadoop() { return conf.value(); }

  public String target() { return target; }

  public String staging() { return staging; }

  /** For a target that stays, whose parent need not be writable. */
  public void stageInside() { staging = new Path(target, name).toString(); }

  public boolean exists(String path) throws IOException { return files().exists(new Path(path)); }

  /** The names in a directory, separated by "/". */
  public String names(String path) throws IOException {
    StringJoiner names = new StringJoiner("/");
    if (exists(path)) for (FileStatus each : files().listStatus(new Path(path))) names.add(each.getPath().getName());
    return names.toString();
  }

  public void makeDirectory(String path) throws IOException { files().mkdirs(new Path(path)); }

  public void write(String path, byte[] content) throws IOException {
    OutputStream file = files().create(new Path(path), false);
    try {
      file.write(content);
    } finally {
      file.close();
    }
  }

  /** Rename each path to the next ("from\0to\0..."). Until `keep`, `discard` undoes it. */
  public synchronized void move(String paths, boolean keep) throws IOException {
    for (StringTokenizer each = new StringTokenizer(paths, "\0"); each.hasMoreTokens();) {
      Path from = new Path(each.nextToken()), to = new Path(each.nextToken());
      rename(from, to);
      undo.push(new Path[] {to, from});
    }
    if (keep) undo.clear();
  }

  void rename(Path from, Path to) throws IOException {
    files().mkdirs(to.getParent());
    // Hadoop would move it into a directory that is in the way.
    if (files().exists(to) || !files().rename(from, to)) throw new IOException("Could not rename " + from + " to " + to);
  }

  /** If a move cannot be undone this throws, and what was set aside stays in the directory. */
  public synchronized void discard() throws IOException {
    for (; !undo.isEmpty(); undo.pop()) {
      Path[] back = (Path[]) undo.peek();
      // The catalog makes a directory for a new table, where the old one was.
      if (files().isDirectory(back[1]) && files().listStatus(back[1]).length == 0) files().delete(back[1], false);
      rename(back[0], back[1]);
    }
    files().delete(new Path(staging), true);
  }
}
