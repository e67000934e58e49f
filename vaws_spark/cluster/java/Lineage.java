package vaws;

import java.io.IOException;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.lib.input.CombineFileSplit;
import org.apache.hadoop.mapreduce.lib.input.FileSplit;
import org.apache.spark.*;
import org.apache.spark.rdd.*;
import org.apache.spark.sql.execution.datasources.*;

/** What an RDD is computed from. */
public class Lineage {
  static final int WORTH_A_LISTING = 8;

  final Set rdds = new LinkedHashSet();

  Lineage(RDD last) {
    Deque pending = new ArrayDeque(Collections.singleton(last));
    while (!pending.isEmpty()) {
      RDD rdd = (RDD) pending.poll();
      if (!rdds.add(rdd)) continue;
      for (Iterator i = Scheduler.each(rdd.dependencies()); i.hasNext();) {
        pending.add(((Dependency) i.next()).rdd());
      }
    }
  }

  /** The class of each step, and "cached", "checkpointed" or "barrier" where that applies. */
  public String steps() {
    StringJoiner steps = new StringJoiner(" ");
    for (Object step : rdds) {
      RDD rdd = (RDD) step;
      steps.add(rdd.getClass().getName());
      if (rdd.getStorageLevel().isValid()) steps.add("cached");
      if (rdd.checkpointData().isDefined()) steps.add("checkpointed");
      if (rdd.isBarrier()) steps.add("barrier");
    }
    return steps.toString();
  }

  /** "version path" for each file that is read, or null if some input is not a file. */
  public String files() throws IOException {
    Map versions = new TreeMap();
    for (Object rdd : rdds) {
      Configuration conf;
      if (rdd instanceof HadoopRDD) conf = ((HadoopRDD) rdd).getConf();
      else if (rdd instanceof NewHadoopRDD) conf = ((NewHadoopRDD) rdd).getConf();
      else if (rdd instanceof FileScanRDD) conf = ((RDD) rdd).context().hadoopConfiguration();
      else continue;
      Map byDirectory = new HashMap();
      for (Partition partition : ((RDD) rdd).partitions()) {
        Path[] paths = paths(partition);
        if (paths == null) return null;
        for (Path path : paths) {
          byDirectory.putIfAbsent(path.getParent(), new HashSet());
          if (!versions.containsKey(path)) ((Set) byDirectory.get(path.getParent())).add(path);
        }
      }
      for (Object directory : byDirectory.keySet()) {
        Set paths = (Set) byDirectory.get(directory);
        Map listed = paths.size() < WORTH_A_LISTING ? Collections.emptyMap() : listed((Path) directory, conf);
        for (Object path : paths) versions.put(path, version((Path) path, (FileStatus) listed.get(path), conf) + " " + path);
      }
    }
    return String.join("\0", versions.values());
  }

  static Path[] paths(Partition partition) {
    if (partition instanceof FilePartition) {
      PartitionedFile[] files = ((FilePartition) partition).files();
      Path[] paths = new Path[files.length];
      for (int i = 0; i < paths.length; i++) paths[i] = files[i].toPath();
      return paths;
    }
    Object split = partition instanceof HadoopPartition
        ? ((HadoopPartition) partition).inputSplit().value()
        : ((NewHadoopPartition) partition).serializableHadoopSplit().value();
    if (split instanceof org.apache.hadoop.mapred.FileSplit) {
      return new Path[] {((org.apache.hadoop.mapred.FileSplit) split).getPath()};
    }
    if (split instanceof FileSplit) return new Path[] {((FileSplit) split).getPath()};
    return split instanceof CombineFileSplit ? ((CombineFileSplit) split).getPaths() : null;
  }

  /** Each question to a remote store takes milliseconds, and a listing answers a thousand. */
  static Map listed(Path directory, Configuration conf) throws IOException {
    Map statuses = new HashMap();
    if ("file".equals(directory.toUri().getScheme()) || !directory.getFileSystem(conf).exists(directory)) return statuses;
    for (FileStatus each : directory.getFileSystem(conf).listStatus(directory)) statuses.put(each.getPath(), each);
    return statuses;
  }

  /** An object store's times are in seconds, and its listings can differ from its other answers. */
  static Object tagOrTime(FileStatus status) {
    try {
      return status.getClass().getMethod("getEtag", new Class[0]).invoke(status, new Object[0]);
    } catch (ReflectiveOperationException e) {
      return Long.valueOf(status.getModificationTime());
    }
  }

  static String version(Path path, FileStatus status, Configuration conf) throws IOException {
    try {
      if (status == null) status = path.getFileSystem(conf).getFileStatus(path);
      String version = status.getLen() + "/" + tagOrTime(status);
      if (!"file".equals(path.toUri().getScheme())) return version;
      // A copy that preserves the modification time still moves this one.
      return version + "/" + java.nio.file.Files.getAttribute(
          new java.io.File(path.toUri().getPath()).toPath(), "unix:ctime",
          new java.nio.file.LinkOption[0]);
    } catch (java.io.FileNotFoundException e) {
      return "deleted";
    }
  }
}
