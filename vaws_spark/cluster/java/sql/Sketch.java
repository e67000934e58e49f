package vaws.sql;

import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.types.*;

/** Fills the table that worker/evidence.py reads, with the text of each row. */
class Sketch {
  static final int CELLS_PER_LEVEL = 64, TEXT_BYTES = 120;

  final java.security.MessageDigest sha = Sealer.sha256();
  final Map cells = new HashMap();
  final Expression describe;

  Sketch(StructType schema) {
    describe = new Cast(new BoundReference(0, schema, false), DataTypes.StringType, Scala.some("UTC"));
  }

  void add(InternalRow row) {
    Object whole = describe.eval(new GenericInternalRow(new Object[] {row}));
    byte[] text = whole.toString().getBytes(StandardCharsets.UTF_8);
    if (text.length > TEXT_BYTES) {
      byte[] ending = ("... #" + Sealer.hex(sha.digest(text)).substring(0, 8)).getBytes(StandardCharsets.UTF_8);
      text = Arrays.copyOf(text, TEXT_BYTES);
      System.arraycopy(ending, 0, text, TEXT_BYTES - ending.length, ending.length);
    }
    BigInteger check = new BigInteger(1, Arrays.copyOf(sha.digest(text), 8));
    String cell = "\"" + (64 - check.bitLength()) + "." + (check.intValue() & (CELLS_PER_LEVEL - 1)) + "\"";
    BigInteger[] sums = {BigInteger.ONE, new BigInteger(1, text), check};
    BigInteger[] earlier = (BigInteger[]) cells.put(cell, sums);
    for (int i = 0; earlier != null && i < sums.length; i++) sums[i] = sums[i].add(earlier[i]);
  }

  String json() {
    StringJoiner json = new StringJoiner(",", "{", "}");
    for (Object cell : cells.keySet()) json.add(cell + ":" + Arrays.toString((Object[]) cells.get(cell)));
    return json.toString();
  }
}
