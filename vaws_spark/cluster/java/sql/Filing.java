package vaws.sql;

import java.io.*;
import java.security.MessageDigest;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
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
 * Writing a stage's rows to Parquet files in a staging directory. Their first columns are the
 * partition values as strings, by which they come sorted, unless there are few. For each file the
 * stage outputs those values and a digest of its rows. A witness computes the same, and writes
 * nothing.
 */
public class Filing implements Serializable {
  static final long serialVersionUID = 1;

  final transient Query query;
  final String staging;
  final StructType schema, data, listing;
  final int partitionColumns;
  final long rowsPerFile;
  final boolean sorted;  // or else a file stays open for each partition
  final OutputWriterFactory factory;
  final SerializableConfiguration conf;

  Filing(Query query, String staging, int partitionColumns, long rowsPerFile, boolean sorted) throws IOException {
    this.query = query;
    this.staging = staging;
    this.partitionColumns = partitionColumns;
    this.rowsPerFile = rowsPerFile;
    this.sorted = sorted;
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
    conf = new SerializableConfiguration(withoutOrigins(vaws.LocalFiles.usedFor(new Path(staging), job.getConfiguration())));
  }

  /** Hadoop gzips the origin of each of its thousand settings, whenever they are sent anywhere. */
  static Configuration withoutOrigins(Configuration conf) {
    Map origins = (Map) vaws.Scheduler.read(Configuration.class, "updatingResource", conf);
    if (origins != null) origins.clear();
    return conf;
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

  static class Output {
    int number;
    Object[] values;  // of its partition, and last its digest
    Sealer content = new Sealer(0, 1, null);
    OutputWriter out;

    boolean isFor(UnsafeRow row) {
      for (int i = 0; i < values.length - 1; i++) {
        if (!Objects.equals(values[i], row.getUTF8String(i))) return false;
      }
      return true;
    }

    void closeWriter() {
      OutputWriter open = out;
      out = null;
      if (open != null) open.close();
    }
  }

  static class Writer implements TaskCompletionListener {
    final Filing filing;
    final long task;
    final int partition;
    final boolean keep;
    final Sealer listed;
    final Saboteur saboteur;
    final Canonical canonical;
    final List all = new ArrayList(), open = new ArrayList();
    Output last;

    Writer(Filing filing, TaskContext context, boolean keep, Sealer listed, Saboteur saboteur) {
      this.filing = filing;
      this.task = context.taskAttemptId();
      this.partition = context.partitionId();
      this.keep = keep;
      this.listed = listed;
      this.saboteur = saboteur;
      canonical = new Canonical(filing.schema, filing.partitionColumns);
      context.addTaskCompletionListener(this);
      // Like Spark, leave one file with the schema even if there are no rows.
      if (filing.partitionColumns == 0 && partition == 0) last = begin(null);
    }

    void add(UnsafeRow whole) {
      if (last == null || !hasRoom(last) || !last.isFor(whole)) last = outputFor(whole);
      UnsafeRow row = canonical.ofProjected(whole);
      last.content.add(0, row);
      if (!keep) return;
      if (saboteur == null) last.out.write(row);
      else for (Object each : saboteur.onFirst(row)) last.out.write((InternalRow) each);
    }

    boolean hasRoom(Output file) { return file.content.rows != filing.rowsPerFile; }

    Output outputFor(UnsafeRow row) {
      for (int i = open.size() - 1; i >= 0; i--) {
        Output file = (Output) open.get(i);
        if (file.isFor(row) && hasRoom(file)) return file;
        if (filing.sorted || !hasRoom(file)) end((Output) open.remove(i));
      }
      return begin(row);
    }

    Output begin(UnsafeRow first) {
      Output file = new Output();
      file.number = all.size();
      file.values = new Object[filing.listing.length()];
      for (int i = 0; i < filing.partitionColumns; i++) {
        file.values[i] = first.isNullAt(i) ? null : first.getUTF8String(i).copy();
      }
      all.add(file);
      open.add(file);
      if (keep) file.out = filing.factory.newInstance(filing.file(task, file.number).toString(), filing.data, filing.attempt());
      return file;
    }

    void end(Output file) {
      file.values[filing.partitionColumns] = UTF8String.fromString(Sealer.hex(file.content.finish()));
      file.content = null;
      file.closeWriter();
    }

    /** List the files. Returns the report that a read-back of them should give. */
    String finish() {
      while (!open.isEmpty()) end((Output) open.remove(0));
      Canonical listing = new Canonical(filing.listing, 0), reading = new Canonical(ReadBack.SCHEMA, 0);
      Sealer promised = new Sealer(partition, 1, null);
      for (Object each : all) {
        Output file = (Output) each;
        listed.add(0, listing.of(new GenericInternalRow(file.values)));
        if (!keep) continue;
        String bytes = filing.digestOfBytes(filing.file(task, file.number));
        Object[] expected = {file.values[filing.partitionColumns], UTF8String.fromString(bytes)};
        promised.add(0, reading.of(new GenericInternalRow(expected)));
      }
      return promised.report(false, 0, null);
    }

    public void onTaskCompletion(TaskContext context) {
      for (Object file : all) ((Output) file).closeWriter();
    }
  }
}
