package vaws.sql;

import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.types.*;
import org.apache.spark.unsafe.types.UTF8String;

/** Commits the faults that worker/sabotage.py has decided on, for tests. */
class Saboteur {
  static final int ROWS_PER_LIE = 50;

  final StructType schema;
  final Map seeds = new HashMap();  // by kind of fault

  /** Each decision is "kind seed". */
  Saboteur(StructType schema, scala.collection.Iterator decisions) {
    this.schema = schema;
    while (decisions.hasNext()) {
      String[] words = new String((byte[]) decisions.next(), StandardCharsets.UTF_8).split(" ");
      seeds.put(words[0], Integer.valueOf(words[1]));
    }
  }

  /** What becomes of the n-th row. The first is always a victim, so that every lie shows. */
  List onRow(UnsafeRow row, long n) {
    List rows = new ArrayList();
    if (isVictim("alter", n)) row = alter(row, (Integer) seeds.get("alter"));
    if (!isVictim("drop", n)) rows.add(row);
    if (isVictim("duplicate", n)) rows.add(row);
    return rows;
  }

  boolean isVictim(String kind, long n) {
    Integer seed = (Integer) seeds.get(kind);
    return seed != null && (n == 0 || n % ROWS_PER_LIE == seed.intValue() % ROWS_PER_LIE && n > ROWS_PER_LIE);
  }

  /** What becomes of the first frame, or of the first row of a file, after it has been digested. */
  List onFirst(Object item) {
    int copies = seeds.remove("withhold_block") != null ? 0 : seeds.remove("repeat_block") != null ? 2 : 1;
    if (seeds.remove("corrupt_block") == null) return Collections.nCopies(copies, item);
    if (item instanceof UnsafeRow) return Collections.singletonList(alter((UnsafeRow) item, Integer.valueOf(1)));
    byte[] frame = (byte[]) item;
    frame[frame.length - 1] = (byte) (frame[frame.length - 1] ^ 1);
    return Collections.singletonList(frame);
  }

  /** Change the last number or string, or else make the last value null. */
  UnsafeRow alter(UnsafeRow row, Integer seed) {
    StructField[] fields = schema.fields();
    int first = fields.length - row.numFields();  // a file's rows lack the partition columns
    StructType own = new StructType((StructField[]) Arrays.copyOfRange(fields, first, fields.length));
    Object[] values = Scala.list(row.toSeq(own)).toArray();
    int victim = values.length - 1;
    while (victim >= 0 && changed(values[victim], 1) == null) victim--;
    if (victim >= 0) values[victim] = changed(values[victim], 1 + seed.intValue() % 1000);
    else if (values.length > 0) values[values.length - 1] = null;
    return new Canonical(own, 0).of(new GenericInternalRow(values));
  }

  static Object changed(Object value, int noise) {
    if (value instanceof Long) return Long.valueOf(((Long) value).longValue() + noise);
    if (value instanceof Integer) return Integer.valueOf(((Integer) value).intValue() + noise);
    if (value instanceof Double) return Double.valueOf(((Double) value).doubleValue() + noise);
    if (value instanceof Decimal) return ((Decimal) value).$plus(Decimal.apply(noise));
    return value instanceof UTF8String ? UTF8String.fromString(value.toString() + noise) : null;
  }
}
