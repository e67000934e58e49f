package vaws.sql;

import java.io.*;
import java.security.MessageDigest;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.task.TaskAttemptContextImpl;
import org.apache.spark.TaskContext;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.execution.datasources.*;
import org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat;
import org.apache.spark.sql.types.*;
import org.apache.spark.unsafe.types.UTF8String;
import org.apache.spark.util.*;

/**
 * Writing a stage's rows to Parquet files in a staging directory. The rows come sorted by their
 * first columns, which are the partition values as strings. For each file the stage outputs those
 * values and a digest of its rows. A witness computes the same, and writes nothing.
 */
public class Filing implements Serializable {
  static final long serialVersionUID = 1;

  final transient Query query;
  final String staging;
  final StructType schema, data, listing;
  final int partitionColumns;
  final long rowsPerFile;
  final OutputWriterFactory factory;
  final SerializableConfiguration conf;

  Filing(Query query, String staging, int partitionColumns, long rowsPerFile) throws IOException {
    this.query = query;
    this.staging = staging;
    this.partitionColumns = partitionColumns;
    this.rowsPerFile = rowsPerFile;
    schema = query.analyzed.schema().asNullable();
    StructField[] fields = schema.fields();
    data = new StructType((StructField[]) Arrays.copyOfRange(fields, partitionColumns, fields.length));
    listing = new StructType((StructField[]) Arrays.copyOf(fields, partitionColumns)).add("digest", DataTypes.StringType);
    Job job = Job.getInstance(query.session.sessionState().newHadoopConf());
    Object outside = query.enter();
    try {
      ParquetFileFormat format = new ParquetFileFormat();
      Scala.call(DataSourceUtils$.MODULE$, "checkFieldNames", format, data);
      for (StructField field : data.fields()) {
        if (!format.supportDataType(field.dataType())) {
          throw new IllegalArgumentException("Parquet cannot hold the column " + field.toDDL());
        }
      }
      factory = format.prepareWrite(query.session, job, PythonUtils.toScalaMap(new HashMap()), data);
    } finally {
      query.leave(outside);
    }
    conf = new SerializableConfiguration(job.getConfiguration());
  }

  Path file(long task, int number) { return new Path(staging, task + "/" + number); }

  TaskAttemptContext attempt() { return new TaskAttemptContextImpl(conf.value(), new TaskAttemptID()); }

  String digestOfBytes(Path file) {
    InputStream bytes = null;
    try {
      bytes = file.getFileSystem(conf.value()).open(file);
      MessageDigest sha = Sealer.sha256();
      byte[] piece = new byte[1 << 16];
      for (int length = bytes.read(piece); length >= 0; length = bytes.read(piece)) sha.update(piece, 0, length);
      return Sealer.hex(sha.digest());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } finally {
      org.apache.hadoop.io.IOUtils.closeStream(bytes);
    }
  }

  public String extension() { return factory.getFileExtension(attempt()); }

  /** Partition i reads the first counts[i] files of the i-th task. */
  public Rows readBack(String tasks, String counts) {
    ReadBack files = new ReadBack(this, vaws.Folder.numbers(tasks), vaws.Folder.numbers(counts));
    Rows stage = new Rows(files, ReadBack.SCHEMA, 1, new ArrayList(), query.settings);
    stage.exact = false;  // storage can fail once without the reader being at fault
    return stage;
  }

  Writer writer(TaskContext context, boolean keep, Sealer sealer, Saboteur saboteur) {
    return new Writer(this, context, keep, sealer, saboteur);
  }

  static class Writer implements TaskCompletionListener {
    final Filing filing;
    final long task;
    final boolean keep;
    final Sealer listed, promised;
    final Saboteur saboteur;
    final Canonical canonical, listing, reading = new Canonical(ReadBack.SCHEMA, 0);
    final Object[] values;  // of the open file's partition, and last its digest
    Sealer content;
    OutputWriter out;
    int files;

    Writer(Filing filing, TaskContext context, boolean keep, Sealer listed, Saboteur saboteur) {
      this.filing = filing;
      this.task = context.taskAttemptId();
      this.keep = keep;
      this.listed = listed;
      this.saboteur = saboteur;
      promised = new Sealer(context.partitionId(), 1, null);
      canonical = new Canonical(filing.schema, filing.partitionColumns);
      listing = new Canonical(filing.listing, 0);
      values = new Object[filing.listing.length()];
      context.addTaskCompletionListener(this);
      // Like Spark, leave one file with the schema even if there are no rows.
      if (filing.partitionColumns == 0 && context.partitionId() == 0) openFile(null);
    }

    void add(UnsafeRow whole) {
      if (content == null || content.rows == filing.rowsPerFile || !isInOpenPartition(whole)) openFile(whole);
      UnsafeRow row = canonical.ofProjected(whole);
      content.add(0, row);
      if (!keep) return;
      if (saboteur == null) out.write(row);
      else for (Object each : saboteur.onFirst(row)) out.write((InternalRow) each);
    }

    boolean isInOpenPartition(UnsafeRow row) {
      for (int i = 0; i < filing.partitionColumns; i++) {
        if (!Objects.equals(values[i], row.getUTF8String(i))) return false;
      }
      return true;
    }

    void openFile(UnsafeRow first) {
      closeFile();
      for (int i = 0; i < filing.partitionColumns; i++) {
        values[i] = first.isNullAt(i) ? null : first.getUTF8String(i).copy();
      }
      content = new Sealer(0, 1, null);
      if (keep) out = filing.factory.newInstance(filing.file(task, files++).toString(), filing.data, filing.attempt());
    }

    void closeFile() {
      if (content == null) return;
      Object digest = values[filing.partitionColumns] = UTF8String.fromString(Sealer.hex(content.finish()));
      listed.add(0, listing.of(new GenericInternalRow(values)));
      content = null;
      if (!keep) return;
      onTaskCompletion(null);
      Object[] expected = {digest, UTF8String.fromString(filing.digestOfBytes(filing.file(task, files - 1)))};
      promised.add(0, reading.of(new GenericInternalRow(expected)));
    }

    /** Returns the report that a read-back of these files should give. */
    String finish() {
      closeFile();
      return promised.report(false, 0, null);
    }

    public void onTaskCompletion(TaskContext context) {
      OutputWriter open = out;
      out = null;
      if (open != null) open.close();
    }
  }
}
