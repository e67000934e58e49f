package vaws.sql;

import java.io.*;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.spark.*;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.paths.SparkPath;
import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.execution.datasources.*;
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat;
import org.apache.spark.sql.types.*;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Runs on executors. Reads staged files as Spark will later. For each it yields the digest of its
 * rows and the SHA-256 of its bytes or, if it is unreadable or misdescribes itself, why, and null.
 */
class ReadBack extends RDD {
  static final long serialVersionUID = 1;
  static final StructType SCHEMA = new StructType().add("rows", DataTypes.StringType).add("bytes", DataTypes.StringType);

  final Filing filing;
  final long[] tasks, counts;
  final scala.Function1 reader;

  ReadBack(Filing filing, long[] tasks, long[] counts) {
    super(filing.query.session.sparkContext(), Scala.seqOf(), Unsealed.ROWS);
    this.filing = filing;
    this.tasks = tasks;
    this.counts = counts;
    Object outside = filing.query.enter();
    try {
      reader = new ParquetFileFormat().buildReaderWithPartitionValues(
          filing.query.session, filing.data, new StructType(), filing.data, Scala.seqOf(),
          PythonUtils.toScalaMap(Collections.singletonMap("returning_batch", "false")),
          Filing.withoutOrigins(filing.query.session.sessionState().newHadoopConf()));
    } finally {
      filing.query.leave(outside);
    }
  }

  public Partition[] getPartitions() { return vaws.Blocks.numbered(tasks.length); }

  public scala.collection.Iterator compute(Partition partition, TaskContext context) {
    Canonical canonical = new Canonical(filing.data, 0), output = new Canonical(SCHEMA, 0);
    List readings = new ArrayList();
    for (int number = 0; number < counts[partition.index()]; number++) {
      context.killTaskIfInterrupted();
      Path file = filing.file(tasks[partition.index()], number);
      Object[] reading = new Object[2];
      try {
        reading[0] = UTF8String.fromString(digestOfRows(file, canonical));
        Footer.check(file, filing);
        reading[1] = UTF8String.fromString(filing.digestOfBytes(file));
      } catch (Exception e) {  // the writer's fault, which must not look like the reader's
        reading[0] = UTF8String.fromString(e instanceof Footer.Wrong ? e.getMessage() : e.getClass().getName());
      }
      readings.add(output.of(new GenericInternalRow(reading)).copy());
    }
    return Scala.iterator(readings.iterator());
  }

  String digestOfRows(Path file, Canonical canonical) throws IOException {
    Long size = Long.valueOf(file.getFileSystem(filing.conf.value()).getFileStatus(file).getLen());
    scala.collection.Iterator rows = (scala.collection.Iterator) reader.apply(Scala.make(PartitionedFile.class,
        InternalRow.empty(), SparkPath.fromPath(file), Long.valueOf(0), size, new String[0], Long.valueOf(0), size));
    Sealer content = new Sealer(0, 1, null);
    try {
      while (rows.hasNext()) content.add(0, canonical.of((InternalRow) rows.next()));
    } finally {
      if (rows instanceof Closeable) ((Closeable) rows).close();
    }
    return Sealer.hex(content.finish());
  }
}
