package vaws.sql;

import java.io.IOException;
import java.util.*;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.catalyst.plans.logical.Statistics;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.execution.LogicalRDD;
import org.apache.spark.sql.execution.datasources.*;

/** Replaces each list of files that executors had a hand in. Its first pass only takes stock. */
class Sources extends Rewrite {
  final SparkSession session;
  final int parallelListingThreshold;
  final Set indexes = new LinkedHashSet();  // the class of each list of files
  final Map heldBytes = new LinkedHashMap();  // by name
  final Map deltas = new LinkedHashMap();
  final Map replacements = new IdentityHashMap();
  boolean replacing;

  Sources(SparkSession session, int parallelListingThreshold) {
    this.session = session;
    this.parallelListingThreshold = parallelListingThreshold;
  }

  QueryPlan node(QueryPlan node) {
    if (node instanceof LogicalRDD && ((LogicalRDD) node).rdd() instanceof Unsealed) return held((LogicalRDD) node);
    if (!(node instanceof LogicalRelation)) return inside(node);
    Object relation = ((LogicalRelation) node).relation();
    if (!(relation instanceof HadoopFsRelation)) return node;
    HadoopFsRelation files = (HadoopFsRelation) relation;
    FileIndex index = files.location();
    indexes.add(index.getClass().getName());
    DeltaFiles delta = DeltaFiles.describes(index) ? delta(index) : null;
    if (!replacing) return node;
    if (!replacements.containsKey(index)) replacements.put(index, delta == null ? relisted(files) : delta.index());
    // Lists of files are equal if their roots are, and Spark would ignore an equal replacement.
    Object options = Scala.call(files.options(), "updated", "vaws.pinned", "true");
    return (QueryPlan) Scala.withFirstField(node, new HadoopFsRelation(
        (FileIndex) replacements.get(index), files.partitionSchema(), files.dataSchema(),
        files.bucketSpec(), files.fileFormat(), (scala.collection.immutable.Map) options, session));
  }

  /** Tell the planner its size, so that a small one is broadcast. */
  QueryPlan held(LogicalRDD node) {
    Long bytes = (Long) heldBytes.putIfAbsent(node.rdd().name(), null);
    if (bytes == null) return node;
    if (!replacements.containsKey(node.rdd())) {  // statistics alone would not make it differ
      replacements.put(node.rdd(), new Unsealed(session.sparkContext(), null, null, 0).setName(node.rdd().name()));
    }
    List fields = new ArrayList(Arrays.asList(Scala.fields(node)));
    fields.set(1, replacements.get(node.rdd()));
    fields.add(session);
    fields.add(Scala.some(Scala.make(Statistics.class, new scala.math.BigInt(java.math.BigInteger.valueOf(bytes.longValue())))));
    fields.add(Scala.none());
    if (fields.size() < Scala.constructor(LogicalRDD.class).getParameterCount()) fields.add(Boolean.FALSE);  // 4.3: not a checkpoint
    return (QueryPlan) Scala.make(LogicalRDD.class, fields.toArray());
  }

  DeltaFiles delta(FileIndex index) {
    Object key = DeltaFiles.identity(index);
    if (!deltas.containsKey(key)) deltas.put(key, new DeltaFiles(session, index));
    return (DeltaFiles) deltas.get(key);
  }

  /** Spark has executors list a wide tree. This session's threshold makes the driver do it. */
  FileIndex relisted(HadoopFsRelation files) {
    FileIndex index = files.location();
    if (index instanceof CatalogFileIndex) {
      return new CatalogFileIndex(session, ((CatalogFileIndex) index).table(), index.sizeInBytes());
    }
    if (!(index instanceof InMemoryFileIndex)) return index;
    FileIndex fresh = new InMemoryFileIndex(
        session, index.rootPaths(),
        (scala.collection.immutable.Map) vaws.Scheduler.read(InMemoryFileIndex.class, "parameters", index),
        Scala.some(files.schema()), NoopCache$.MODULE$, Scala.none(), Scala.none());
    if (sizes((InMemoryFileIndex) fresh).equals(sizes((InMemoryFileIndex) index))) return index;
    // If the driver made the first listing too, that is the snapshot which plain Spark would read.
    try {
      return isWide(Scala.list(index.rootPaths())) ? fresh : index;
    } catch (IOException e) {
      return fresh;
    }
  }

  static Map sizes(InMemoryFileIndex index) {
    Map sizes = new HashMap();
    for (Object file : Scala.list(index.allFiles())) {
      sizes.put(((FileStatus) file).getPath(), Long.valueOf(((FileStatus) file).getLen()));
    }
    return sizes;
  }

  boolean isWide(List paths) throws IOException {
    if (paths.size() > parallelListingThreshold) return true;
    for (Object path : paths) {
      List directories = new ArrayList();
      for (FileStatus each : ((Path) path).getFileSystem(session.sparkContext().hadoopConfiguration()).listStatus((Path) path)) {
        if (each.isDirectory()) directories.add(each.getPath());
      }
      if (isWide(directories)) return true;
    }
    return false;
  }
}
