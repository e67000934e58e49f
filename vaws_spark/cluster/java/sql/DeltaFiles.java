package vaws.sql;

import java.util.*;
import org.apache.spark.sql.Encoder;
import org.apache.spark.sql.classic.Dataset;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.execution.datasources.FileIndex;

/**
 * One version of a Delta table. delta-spark has executors replay the log, and takes their word.
 * Here the same replay is a verified query. It is all by reflection, since Delta is optional.
 */
public class DeltaFiles {
  static final String FILES = "org.apache.spark.sql.delta.files.";

  final SparkSession session;
  final Object original, snapshot;
  final Dataset replay;
  final List added = new ArrayList();

  DeltaFiles(SparkSession session, Object original) {
    this.session = session;
    this.original = original;
    snapshot = Scala.call(original, "getSnapshot");
    replay = (Dataset) Scala.call(snapshot, "stateReconstruction");
  }

  static boolean describes(FileIndex index) { return index.getClass().getName().equals(FILES + "TahoeLogFileIndex"); }

  /** Equal for the mentions of a table that must see the same version. */
  static Object identity(FileIndex index) {
    return Arrays.asList(new Object[] {Scala.call(index, "path"), Scala.call(index, "versionToUse")});
  }

  public Object actions() { return replay.where("coalesce(add.path, metaData.id, string(protocol.minReaderVersion)) IS NOT NULL").toDF(); }

  /** Take the verified actions, and return whether they bear out the snapshot's schema and protocol. */
  public boolean supply(Dataset actions) {
    Set expected = new HashSet(Arrays.asList(new Object[] {Scala.call(snapshot, "metadata"), Scala.call(snapshot, "protocol")}));
    added.clear();
    for (Object single : actions.as((Encoder) replay.encoder()).collectAsList()) {
      Object add = Scala.call(single, "add");
      if (add != null) added.add(add);
      else if (!expected.remove(Scala.call(single, "unwrap"))) return false;
    }
    return expected.isEmpty();
  }

  FileIndex index() {
    try {
      Class type = original.getClass().getClassLoader().loadClass(FILES + "TahoeBatchFileIndex");
      return (FileIndex) Scala.make(type, session, "verified", Scala.seq(added),
          Scala.call(original, "deltaLog"), Scala.call(original, "path"), snapshot);
    } catch (ClassNotFoundException e) {
      throw new IllegalStateException(e);
    }
  }
}
