package vaws.sql;

import java.util.*;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.*;
import org.apache.spark.sql.catalyst.util.*;
import org.apache.spark.sql.types.*;

/** Gives equal rows equal bytes: one NaN, and nothing left over in null slots or padding. */
class Canonical {
  final StructType schema;
  final UnsafeProjection projection;
  final int first;
  final int[] doubles, floats;
  boolean nested, sawNaN;

  /** Takes the columns from `first` on. */
  Canonical(StructType schema, int first) {
    this.schema = schema;
    this.first = first;
    List columns = new ArrayList();
    int[] doubles = new int[schema.length()], floats = new int[schema.length()];
    int doubleCount = 0, floatCount = 0;
    for (int i = first; i < schema.length(); i++) {
      DataType type = schema.fields()[i].dataType();
      columns.add(new BoundReference(i, type, true));
      if (type instanceof DoubleType) doubles[doubleCount++] = i - first;
      if (type instanceof FloatType) floats[floatCount++] = i - first;
      nested |= !(type instanceof AtomicType);
    }
    this.doubles = Arrays.copyOf(doubles, doubleCount);
    this.floats = Arrays.copyOf(floats, floatCount);
    projection = (UnsafeProjection) UnsafeProjection$.MODULE$.create(Scala.seq(columns));
  }

  UnsafeRow of(InternalRow row) {
    return withOneNaN(projection.apply(nested ? (InternalRow) rebuild(row, schema) : row));
  }

  /** Saves a copy, for a row that a projection has just made and that may be changed. */
  UnsafeRow ofProjected(UnsafeRow row) { return nested || first > 0 ? of(row) : withOneNaN(row); }

  UnsafeRow withOneNaN(UnsafeRow out) {
    for (int i : doubles) {
      if (!Double.isNaN(out.getDouble(i))) continue;
      out.setDouble(i, Double.NaN);
      sawNaN = true;
    }
    for (int i : floats) {
      if (!Float.isNaN(out.getFloat(i))) continue;
      out.setFloat(i, Float.NaN);
      sawNaN = true;
    }
    return out;
  }

  Object nan(Object nan) {
    sawNaN = true;
    return nan;
  }

  /** A projection copies nested values byte for byte, unless they are taken apart first. */
  Object rebuild(Object value, DataType type) {
    if (value == null) return null;
    if (value instanceof Double && ((Double) value).isNaN()) return nan(Double.valueOf(Double.NaN));
    if (value instanceof Float && ((Float) value).isNaN()) return nan(Float.valueOf(Float.NaN));
    if (type instanceof ArrayType) return elements((ArrayData) value, ((ArrayType) type).elementType());
    if (type instanceof MapType) {
      return new ArrayBasedMapData(
          elements(((MapData) value).keyArray(), ((MapType) type).keyType()),
          elements(((MapData) value).valueArray(), ((MapType) type).valueType()));
    }
    if (!(type instanceof StructType)) return value;
    StructField[] fields = ((StructType) type).fields();
    Object[] values = new Object[fields.length];
    for (int i = 0; i < values.length; i++) values[i] = part((InternalRow) value, i, fields[i].dataType());
    return new GenericInternalRow(values);
  }

  ArrayData elements(ArrayData array, DataType type) {
    Object[] values = new Object[array.numElements()];
    for (int i = 0; i < values.length; i++) values[i] = part(array, i, type);
    return new GenericArrayData(values);
  }

  Object part(SpecializedGetters whole, int i, DataType type) {
    if (type instanceof UserDefinedType) type = ((UserDefinedType) type).sqlType();
    return whole.isNullAt(i) ? null : rebuild(whole.get(i, type), type);
  }
}
