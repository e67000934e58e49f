package vaws.sql;

import java.io.IOException;
import java.util.*;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.column.*;
import org.apache.parquet.column.impl.ColumnReaderImpl;
import org.apache.parquet.column.page.*;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.metadata.*;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.parquet.internal.column.columnindex.*;
import org.apache.parquet.io.api.PrimitiveConverter;
import org.apache.parquet.schema.PrimitiveType;
import org.apache.spark.sql.execution.datasources.parquet.SparkToParquetSchemaConverter;

/**
 * Checks what a Parquet file says of itself against the values in it. A full read never looks at
 * the statistics, but a filtered one skips row groups and pages by them.
 */
class Footer {
  static class Wrong extends IOException {
    Wrong(String what) { super("wrong " + what); }
  }

  static void require(boolean holds, String what) throws Wrong {
    if (!holds) throw new Wrong(what);
  }

  static void check(Path path, Filing filing) throws IOException {
    ParquetFileReader file = ParquetFileReader.open(HadoopInputFile.fromPath(path, filing.conf.value()));
    try {
      FileMetaData described = file.getFileMetaData();
      Object expected = new SparkToParquetSchemaConverter(filing.conf.value()).convert(filing.data);
      require(described.getSchema().toString().equals(expected.toString()) && filing.data.json().equals(
          described.getKeyValueMetaData().get("org.apache.spark.sql.parquet.row.metadata")), "schema");
      // Readers judge by the writer's name which statistics to believe.
      require(described.getCreatedBy().startsWith(org.apache.parquet.Version.FULL_VERSION), "writer");
      for (Object each : file.getRowGroups()) {
        PageReadStore pages = file.readNextRowGroup();
        for (Object chunk : ((BlockMetaData) each).getColumns()) {
          ColumnDescriptor column = described.getSchema().getColumnDescription(((ColumnChunkMetaData) chunk).getPath().toArray());
          checkChunk(file, (ColumnChunkMetaData) chunk, column, pages.getPageReader(column));
        }
      }
    } finally {
      file.close();
    }
  }

  static void checkChunk(ParquetFileReader file, ColumnChunkMetaData chunk, ColumnDescriptor column, PageReader reader)
      throws IOException {
    String name = chunk.getPath().toDotString();
    require(chunk.getBloomFilterOffset() < 0, "Bloom filter for " + name);
    PrimitiveType type = column.getPrimitiveType();
    PrimitiveType.PrimitiveTypeName kind = type.getPrimitiveTypeName();
    OffsetIndex pages = file.readOffsetIndex(chunk);
    require(pages != null && pages.getFirstRowIndex(0) == 0, "page offsets for " + name);
    ColumnIndexBuilder index = ColumnIndexBuilder.getBuilder(type, ParquetProperties.DEFAULT_COLUMN_INDEX_TRUNCATE_LENGTH);
    Statistics whole = Statistics.createStats(type);
    ColumnIndex claimed = file.readColumnIndex(chunk);
    boolean hasBounds = claimed != null || chunk.getStatistics().hasNonNullValue();
    // Readers also prune by the dictionary, if the footer says that it has every value.
    require(chunk.getEncodingStats() != null, "encodings for " + name);
    boolean byDictionary = !chunk.getEncodingStats().hasNonDictionaryEncodedPages();
    Entries entries = new Entries();
    ColumnReader values = new ColumnReaderImpl(column, reader, entries, null);
    int present = column.getMaxDefinitionLevel();
    long left = chunk.getValueCount(), row = 0, offset = chunk.getFirstDataPageOffset();
    for (int page = 0; page < pages.getPageCount(); page++) {
      require(pages.getOffset(page) == offset, "page offsets for " + name);
      offset += pages.getCompressedPageSize(page);
      long end = page + 1 < pages.getPageCount() ? pages.getFirstRowIndex(page + 1) : Long.MAX_VALUE;
      Statistics seen = Statistics.createStats(type);
      for (; left > 0; left--) {
        if (values.getCurrentRepetitionLevel() == 0) {
          if (row >= end) break;
          row++;
        }
        if (values.getCurrentDefinitionLevel() < present) seen.incrementNumNulls();
        else if (byDictionary ? entries.isNew(values.getCurrentValueDictionaryID(), page) : hasBounds) addValue(values, kind, seen);
        else values.skip();
        values.consume();
      }
      index.add(seen);
      whole.mergeStatistics(seen);
    }
    ColumnIndex actual = index.build();
    require(claimed == null || actual != null && claims(claimed).equals(claims(actual)), "page statistics for " + name);
    require(bearsOut(whole, chunk.getStatistics()), "statistics for " + name);
  }

  /** The last page on which each entry of a dictionary was seen. */
  static class Entries extends PrimitiveConverter {
    int[] pages;

    public boolean hasDictionarySupport() { return true; }

    public void setDictionary(org.apache.parquet.column.Dictionary dictionary) { pages = new int[dictionary.getMaxId() + 1]; }

    boolean isNew(int entry, int page) {
      if (pages[entry] == page + 1) return false;
      pages[entry] = page + 1;
      return true;
    }
  }

  static void addValue(ColumnReader values, PrimitiveType.PrimitiveTypeName type, Statistics seen) {
    if (type == PrimitiveType.PrimitiveTypeName.INT64) seen.updateStats(values.getLong());
    else if (type == PrimitiveType.PrimitiveTypeName.INT32) seen.updateStats(values.getInteger());
    else if (type == PrimitiveType.PrimitiveTypeName.DOUBLE) seen.updateStats(values.getDouble());
    else if (type == PrimitiveType.PrimitiveTypeName.FLOAT) seen.updateStats(values.getFloat());
    else if (type == PrimitiveType.PrimitiveTypeName.BOOLEAN) seen.updateStats(values.getBoolean());
    else seen.updateStats(values.getBinary());
  }

  static List claims(ColumnIndex index) {
    return Arrays.asList(new Object[] {index.getMinValues(), index.getMaxValues(), index.getNullPages(),
        index.getNullCounts(), index.getBoundaryOrder()});
  }

  /** A footer may leave a bound out, or shorten a string. It must not narrow one. */
  static boolean bearsOut(Statistics actual, Statistics claimed) {
    if (claimed.isNumNullsSet() && claimed.getNumNulls() != actual.getNumNulls()) return false;
    if (!claimed.hasNonNullValue()) return true;
    if (!actual.hasNonNullValue()) return false;
    Comparable least = actual.genericGetMin(), most = actual.genericGetMax();
    if (least instanceof Double || least instanceof Float) {  // zeros are widened to both signs
      return ((Number) least).doubleValue() == ((Number) claimed.genericGetMin()).doubleValue()
          && ((Number) most).doubleValue() == ((Number) claimed.genericGetMax()).doubleValue();
    }
    int below = claimed.compareMinToValue(least), above = claimed.compareMaxToValue(most);
    boolean shortened = actual.type().getPrimitiveTypeName() == PrimitiveType.PrimitiveTypeName.BINARY
        && Math.max(actual.getMinBytes().length, actual.getMaxBytes().length) > 64;
    return shortened ? below <= 0 && above >= 0 : below == 0 && above == 0;
  }
}
