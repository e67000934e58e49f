package vaws.sql;

import java.io.*;
import java.util.*;
import org.apache.arrow.vector.ipc.WriteChannel;
import org.apache.arrow.vector.ipc.message.MessageSerializer;
import org.apache.arrow.vector.types.pojo.Schema;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.spark.SparkContext;
import org.apache.spark.api.python.PythonRDD;
import org.apache.spark.sql.catalyst.expressions.Literal;
import org.apache.spark.sql.catalyst.plans.QueryPlan;
import org.apache.spark.sql.catalyst.plans.logical.*;
import org.apache.spark.sql.classic.Dataset;
import org.apache.spark.sql.classic.Dataset$;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.execution.arrow.ArrowConverters$;
import org.apache.spark.sql.execution.datasources.InMemoryFileIndex;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.*;
import org.apache.spark.sql.util.ArrowUtils$;

/** The driver's entry point for DataFrames. */
public class Sql {
  final SparkContext sc;

  public Sql(SparkContext sc) {
    this.sc = sc;
    sc.hadoopConfiguration().size();  // which loads it
    Filing.withoutOrigins(sc.hadoopConfiguration());  // each scan broadcasts a copy
  }

  /** `overrides` has a line "key=value" for each setting that is to differ from the session's. */
  public Query query(Dataset frame, String overrides) { return new Query(frame, overrides); }

  public Caches caches() { return new Caches(this); }

  public Inbox inbox() { return new Inbox(); }

  public Table table(SparkSession session, String name) throws Exception {
    return new Table(session, name);
  }

  public Filing filing(Query query, String staging, int partitionColumns, long rowsPerFile, boolean sorted) throws IOException {
    return new Filing(query, staging, partitionColumns, rowsPerFile, sorted);
  }

  /** The tasks that seal what plain Spark computes for a DataFrame. */
  public Rows unchecked(Query query, Dataset frame) {
    return new Rows(frame.queryExecution().toRdd(), frame.schema(), 1, new ArrayList(), query.settings);
  }

  /** A DataFrame with the very columns of `like` that reads `blocks` or, if null, stands for them. */
  public Object reading(Dataset like, vaws.Blocks blocks, String name) {
    SparkSession session = (SparkSession) like.sparkSession();
    return frame(session, leaf(session, like.queryExecution().analyzed(), blocks, name));
  }

  LogicalPlan leaf(SparkSession session, LogicalPlan like, vaws.Blocks blocks, String name) {
    Unsealed rows = new Unsealed(sc, blocks, null, like.schema().length());
    rows.setName(name);
    LogicalPlan leaf = ((Dataset) session.internalCreateDataFrame(rows, like.schema(), false)).queryExecution().analyzed();
    return (LogicalPlan) Scala.withFirstField(leaf, like.output());
  }

  /** `paths` are separated by "\0". */
  public Object parquet(SparkSession session, String schema, String paths) {
    String[] files = paths.isEmpty() ? new String[0] : paths.split("\0");
    SparkSession lister = session;
    if (files.length > session.sessionState().conf().parallelPartitionDiscoveryThreshold()) {
      lister = session.cloneSession();
      lister.sessionState().conf().setConfString("spark.sql.sources.parallelPartitionDiscovery.threshold", "" + files.length);
    }
    org.apache.spark.sql.DataFrameReader reader = lister.read();
    Dataset rows = (Dataset) reader.schema((StructType) DataType.fromJson(schema)).format("parquet")
        .option("recursiveFileLookup", "true").option("__globPaths__", "false")
        .option("ignoreMissingFiles", "false").option("ignoreCorruptFiles", "false").load(files);
    return lister == session ? rows : frame(session, rows.queryExecution().analyzed());
  }

  public Object frame(SparkSession session, LogicalPlan plan) { return Dataset$.MODULE$.ofRows(session, plan); }

  public Object tail(Dataset frame, int rows) {
    Literal count = new Literal(Integer.valueOf(rows), DataTypes.IntegerType);
    return frame((SparkSession) frame.sparkSession(), new Tail(count, frame.queryExecution().analyzed()));
  }

  public List firstColumn(Dataset local) {
    List values = new ArrayList();
    for (Object row : local.collectAsList()) values.add(((org.apache.spark.sql.Row) row).get(0));
    return values;
  }

  /** The class of each node of a plan, with "!" before those that change something when run. */
  public String nodes(QueryPlan plan) {
    final StringJoiner names = new StringJoiner(" ");
    new Rewrite() {
      QueryPlan node(QueryPlan node) {
        boolean acts = node instanceof Command || node instanceof ParsedStatement || node instanceof InsertIntoDir;
        if (!(node instanceof InputAdapter || node instanceof WholeStageCodegenExec)) {
          names.add((acts ? "!" : "") + node.getClass().getName());
        }
        if (node instanceof FileSourceScanExec && !isListedRightly((FileSourceScanExec) node)) names.add("misreported");
        return inside(node);
      }
    }.node(plan);
    return names.toString();
  }

  public Object canonicalText(Dataset frame) {
    List unabridged = new ArrayList(Arrays.asList(new Object[] {
        Boolean.TRUE, Boolean.FALSE, Integer.valueOf(Integer.MAX_VALUE), Boolean.FALSE}));
    if (sc.version().compareTo("4.1") > 0) unabridged.add(Boolean.FALSE);
    return Scala.call(frame.queryExecution().analyzed().canonicalized(), "treeString", unabridged.toArray());
  }

  public String filledFields(scala.Product node) {
    StringJoiner names = new StringJoiner(" ");
    java.lang.reflect.Parameter[] parameters = Scala.constructor(node.getClass()).getParameters();
    for (int i = 0; i < node.productArity(); i++) {
      Object value = node.productElement(i);
      if (value instanceof OptionList) value = ((OptionList) value).options();
      boolean blank = Boolean.FALSE.equals(value) || Scala.none().equals(value)
          || value instanceof scala.collection.Iterable && ((scala.collection.Iterable) value).isEmpty();
      if (!blank) names.add(parameters[i].getName());
    }
    return names.toString();
  }

  /** A stream names a batch's files itself, but beyond a threshold has executors look them up. */
  boolean isListedRightly(FileSourceScanExec scan) {
    if (!(scan.relation().location() instanceof InMemoryFileIndex)) return true;
    InMemoryFileIndex index = (InMemoryFileIndex) scan.relation().location();
    Map sizes = Sources.sizes(index);
    try {
      for (Object each : Scala.list(index.rootPaths())) {
        FileStatus file = ((Path) each).getFileSystem(sc.hadoopConfiguration()).getFileStatus((Path) each);
        if (!Long.valueOf(file.getLen()).equals(sizes.remove(file.getPath()))) return false;
      }
    } catch (IOException e) {
      return false;
    }
    return sizes.isEmpty();
  }

  /** Serve a local DataFrame's Arrow schema and batches to Python. Spark would have executors make them. */
  public Object[] serveArrow(Dataset local) throws IOException {
    SQLConf conf = ((SparkSession) local.sparkSession()).sessionState().conf();
    List shape = new ArrayList(Arrays.asList(new Object[] {local.schema(), conf.sessionLocalTimeZone(),
        Boolean.valueOf(conf.pandasStructHandlingMode().equals("legacy")),
        Boolean.valueOf(conf.arrowUseLargeVarTypes())}));
    List forSchema = new ArrayList(shape);
    if (sc.version().compareTo("4.3") > 0) forSchema.add(Scala.call(ArrowUtils$.MODULE$, "toArrowSchema$default$5"));
    ByteArrayOutputStream header = new ByteArrayOutputStream();
    MessageSerializer.serialize(new WriteChannel(java.nio.channels.Channels.newChannel(header)),
        (Schema) Scala.call(ArrowUtils$.MODULE$, "toArrowSchema", forSchema.toArray()));
    if (sc.version().startsWith("3.")) shape.remove(3);
    shape.add(0, ((LocalRelation) local.queryExecution().analyzed()).data().iterator());
    shape.add(2, Long.valueOf(conf.arrowMaxRecordsPerBatch()));
    shape.add(null);  // no task
    Iterator batches = scala.collection.JavaConverters.asJavaIterator(
        (scala.collection.Iterator) Scala.call(ArrowConverters$.MODULE$, "toBatchIterator", shape.toArray()));
    List messages = new ArrayList(Collections.singleton(header.toByteArray()));
    while (batches.hasNext()) messages.add(batches.next());
    return PythonRDD.serveIterator(Scala.iterator(messages.iterator()), "vaws");
  }
}
