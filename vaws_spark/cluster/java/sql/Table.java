package vaws.sql;

import java.util.*;
import org.apache.spark.api.python.PythonUtils;
import org.apache.spark.sql.catalyst.TableIdentifier;
import org.apache.spark.sql.catalyst.catalog.*;
import org.apache.spark.sql.classic.Dataset;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.spark.sql.execution.command.*;
import org.apache.spark.sql.types.*;

/** A name in the session catalog. It is changed through Spark's commands, never through SQL text. */
public class Table {
  final SparkSession session;
  final SessionCatalog catalog;
  final TableIdentifier name;
  final CatalogTable found;
  final boolean hiddenByView;

  Table(SparkSession session, String text) throws Exception {
    this.session = session;
    catalog = session.sessionState().catalog();
    List parts = Scala.list(session.sessionState().sqlParser().parseMultipartIdentifier(text));
    hiddenByView = catalog.isTempView(Scala.seq(new ArrayList(parts)));
    Object home = parts.size() == 3 ? parts.remove(0) : session.catalog().currentCatalog();
    Object database = parts.size() == 2 ? parts.remove(0) : catalog.getCurrentDatabase();
    boolean ours = parts.size() == 1 && "spark_catalog".equalsIgnoreCase((String) home) && catalog.databaseExists((String) database);
    name = ours ? catalog.qualifyIdentifier(new TableIdentifier((String) parts.get(0), Scala.some(database))) : null;
    found = ours && catalog.tableExists(name) ? catalog.getTableMetadata(name) : null;
  }

  /** The fields of `Table` in queries/tables.py, or null if the name is not in the session catalog. */
  public String describe() throws Exception {
    if (name == null) return null;
    Map fields = new HashMap();
    fields.put("name", name.quotedString());
    fields.put("default_location", CatalogUtils.URIToString(catalog.defaultTablePath(name)));
    if (found == null) return Query.json(fields);
    boolean isView = found.storage().locationUri().isEmpty();
    fields.put("format", isView ? "view" : found.provider().isEmpty() ? "hive" : found.provider().get());
    fields.put("location", isView ? "" : CatalogUtils.URIToString(found.location()));
    fields.put("columns", found.schema().json());
    fields.put("partition_by", Scala.list(found.partitionColumnNames()));
    fields.put("options", scala.collection.JavaConverters.mapAsJavaMap(found.storage().properties()));
    List oddities = new ArrayList();
    if (found.bucketSpec().isDefined()) oddities.add("buckets");
    for (Object each : tracksPartitions() ? Scala.list(catalog.listPartitions(name, Scala.none())) : new ArrayList()) {
      CatalogTablePartition partition = (CatalogTablePartition) each;
      Object usual = ExternalCatalogUtils.generatePartitionPath(
          partition.spec(), found.partitionColumnNames(), new org.apache.hadoop.fs.Path(found.location()));
      if (!usual.equals(new org.apache.hadoop.fs.Path(partition.location()))) oddities.add("a partition in a location of its own");
    }
    fields.put("oddities", oddities);
    return Query.json(fields);
  }

  public boolean isHiddenByView() { return hiddenByView; }

  public boolean isManaged() { return CatalogTableType.MANAGED().equals(found.tableType()); }

  boolean tracksPartitions() throws Exception {
    CatalogTable table = catalog.getTableMetadata(name);
    return table.tracksPartitionsInCatalog() && !table.partitionColumnNames().isEmpty() && !isDelta(table);
  }

  static boolean isDelta(CatalogTable table) { return Scala.some("delta").equals(table.provider()); }

  /** A null location makes it a managed table. The schema of a Delta table is in its log. */
  public void create(String format, String location, String schema, List partitionBy, Map options) {
    java.net.URI uri = location == null ? null : CatalogUtils.stringToURI(location);
    CatalogTable table = (CatalogTable) Scala.make(CatalogTable.class, name,
        uri == null ? CatalogTableType.MANAGED() : CatalogTableType.EXTERNAL(),
        Scala.make(CatalogStorageFormat.class, Scala.some(uri), Scala.none(), Scala.none(), Scala.none(),
            Boolean.FALSE, PythonUtils.toScalaMap(options)),
        DataType.fromJson(schema), Scala.some(format), Scala.seq(partitionBy));
    if (isDelta(table)) catalog.createTable(table, false, false);
    else new CreateDataSourceTableCommand(table, false).run(session);
  }

  public void drop() { catalog.dropTable(name, true, false); }

  /** Put back the entry that was found. Dropping the new one first would delete the old files. */
  public void restore() throws Exception {
    if (catalog.tableExists(name)) {
      CatalogTable made = catalog.getTableMetadata(name);
      Object[] fields = Scala.fields(made);
      fields[1] = CatalogTableType.EXTERNAL();
      catalog.alterTable((CatalogTable) Scala.make(CatalogTable.class, fields));
      drop();
    }
    if (found == null) return;
    catalog.createTable(found, false, false);
    recoverPartitions();
  }

  public void recoverPartitions() throws Exception {
    if (tracksPartitions()) new RepairTableCommand(name, true, false, "MSCK REPAIR TABLE").run(session);
  }

  /** Register the partitions that were written, forget those that are gone, and drop what is cached. */
  public void update(List partitions) throws Exception {
    if (found != null && !isDelta(found)) {
      // DataFrames that were made from the table share its list of files.
      ((Dataset) session.table(name.quotedString())).queryExecution().analyzed().refresh();
    }
    if (tracksPartitions()) {
      List specs = new ArrayList();
      for (Object values : partitions) specs.add(new scala.Tuple2(PythonUtils.toScalaMap((Map) values), Scala.none()));
      new RepairTableCommand(name, false, true, "MSCK REPAIR TABLE").run(session);
      if (!specs.isEmpty()) new AlterTableAddPartitionCommand(name, Scala.seq(specs), true).run(session);
    }
    CommandUtils.updateTableStats(session, catalog.getTableMetadata(name));
    session.catalog().refreshTable(name.quotedString());
  }
}
